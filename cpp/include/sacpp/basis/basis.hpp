#pragma once

#include <algorithm>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/random.hpp"
#include "sacpp/core/types.hpp"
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
/// needs `evaluate` and `quantile`. The normal score of a value at level u is Phi^-1(u).
class Basis {
 public:
  virtual ~Basis() = default;

  /// Writes B_k(w_i) to values(i, k), for as many k as `values` has columns.
  virtual void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const = 0;

  /// The law's inverse distribution function, at each of `levels`.
  virtual Array quantile(const Array& levels) const = 0;

  /// The quantiles at Phi(z). Override it to reach an upper tail where Phi(z) rounds to 1.
  virtual Array at_scores(const Array& z) const {
    Array levels = z;
    for (double& level : levels) level = std::min(detail::normal_cdf(level), 1 - epsilon / 2);
    return quantile(levels);
  }

  /// Normal scores that cut the law into cells on which each B_k changes little. They serve to
  /// draw where the functions are large. None says that `quantile` only makes random draws.
  virtual Array score_edges() const {
    constexpr double reach = 7;  // Beyond it a level near 1 has under four digits of its tail.
    return even_scores(-reach, reach);
  }

  /// By default the midpoint rule in probability.
  virtual Rule quadrature(Index n) const {
    const auto count = static_cast<double>(n);
    Array levels(n);
    for (Index k = 0; k < n; ++k) levels[k] = (static_cast<double>(k) + 0.5) / count;
    return {quantile(levels), Array::Constant(n, 1 / count)};
  }

  /// The n for which `quadrature` is exact on a product of B_k whose k sum to `degree`; 0 if none.
  virtual Index exact_nodes(Index /*degree*/) const { return 0; }

  virtual Index max_terms() const { return most_terms; }

  /// Whether the law's support is bounded.
  virtual bool bounded() const { return true; }

  /// If the basis holds a table in place of its law: by how many of its standard deviations that
  /// may move the mean of a function.
  virtual double tabulation_error() const { return 0; }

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
    constexpr double cells_a_score = 32;  // Eight between the zeros of a Hermite B_160.
    return Array::LinSpaced(static_cast<Index>(cells_a_score * (high - low)) + 2, low, high);
  }

  static Array scores_of(Array levels) {
    for (double& level : levels) level = detail::normal_quantile(level);
    return levels;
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
