#pragma once

#include <algorithm>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/random.hpp"
#include "sacpp/core/types.hpp"
#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/stats/distributions.hpp"

namespace sacpp {

inline constexpr Index most_terms = 100000;
inline constexpr Index most_nodes = Index{1} << 20;

/// A quadrature rule. Its weights sum to 1.
struct Rule {
  Array nodes;
  Array weights;
};

/// Functions B_0 = 1, B_1, ... of one input, orthonormal under that input's law. A new basis
/// needs `evaluate` and `quantile`.
class Basis {
 public:
  virtual ~Basis() = default;

  /// Writes B_k(w_i) to values(i, k), for as many k as `values` has columns.
  virtual void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const = 0;

  /// The law's inverse distribution function, at each of `levels`.
  virtual Array quantile(const Array& levels) const = 0;

  /// The quantiles at Phi(z). Override it to reach an upper tail where Phi(z) rounds to 1.
  virtual Array at_scores(const Array& z) const {
    return quantile(z.unaryExpr(&normal_cdf).min(1 - epsilon / 2));
  }

  /// Normal scores that cut the law into cells on which each B_k changes little. They serve to
  /// draw where the functions are large; none turns that off.
  virtual Array score_edges() const { return even_scores(-7, 7); }

  /// By default the midpoint rule in probability.
  virtual Rule quadrature(Index n) const {
    const auto count = static_cast<double>(n);
    return {quantile((Array::LinSpaced(n, 0, count - 1) + 0.5) / count),
            Array::Constant(n, 1 / count)};
  }

  virtual Index max_terms() const { return most_terms; }

  /// Whether the law's support is bounded.
  virtual bool bounded() const { return true; }

  Array sample(Index n, std::uint64_t seed) const {
    Random random(seed);
    Array levels(n);
    for (double& level : levels) level = random.uniform();
    return quantile(levels);
  }

  void require_terms(Index n_terms) const {
    require(n_terms >= 1 && n_terms <= max_terms(), "this basis has 1 to ", max_terms(),
            " terms, got ", n_terms);
  }

 protected:
  static Array even_scores(double low, double high) {
    return Array::LinSpaced(static_cast<Index>(32 * (high - low)) + 2, low, high);
  }
};

/// The ends of a uniform law.
struct Interval {
  double low = -1;
  double high = 1;

  bool is_valid() const { return low < high && high - low < infinity; }

  Interval checked() const {
    require(is_valid(), "low and high must be finite with low < high, got ", low, " and ", high);
    return *this;
  }

  double centre() const { return low + radius(); }
  double radius() const { return (high - low) / 2; }
  Array quantile(const Array& levels) const { return (low + (high - low) * levels).min(high); }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("low", low)("high", high);
    archive.expect(is_valid());
  }
};

}  // namespace sacpp
