#pragma once

#include "sacpp/basis/recurrence.hpp"

namespace sacpp {

/// Polynomials for the uniform law on [low, high].
class Legendre final : public Basis {
 public:
  Legendre() = default;
  Legendre(double low, double high) : range_(Interval{low, high}.checked()) {}

  const Interval& range() const { return range_; }

  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const override {
    recurrence().evaluate(w, range_.centre(), range_.radius(), values);
  }

  Array quantile(const Array& levels) const override { return range_.quantile(levels); }

  Rule quadrature(Index n) const override {
    Rule rule = recurrence().gauss(n);
    for (double& node : rule.nodes) node = range_.centre() + range_.radius() * node;
    return rule;
  }

  Index exact_nodes(Index degree) const override { return recurrence().exact_nodes(degree); }
  Index max_terms() const override { return recurrence().size(); }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("range", range_);
  }

 private:
  /// a_k = 0 and b_{k-1} = k / sqrt(4 k^2 - 1).
  static const Recurrence& recurrence() {
    static const Recurrence known = [] {
      constexpr Index terms = 2048;
      Array b = Array::LinSpaced(terms, 1, terms);
      for (double& k : b) k /= std::sqrt(4 * k * k - 1);
      return Recurrence(Array::Zero(terms), b);
    }();
    return known;
  }

  Interval range_;
};

}  // namespace sacpp
