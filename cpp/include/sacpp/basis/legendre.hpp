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
    const Rule rule = recurrence().gauss(n);
    return {range_.centre() + range_.radius() * rule.nodes, rule.weights};
  }

  Index max_terms() const override { return recurrence().size(); }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("range", range_);
  }

 private:
  static const Recurrence& recurrence() {
    static const Recurrence known = [] {
      const Array k = Array::LinSpaced(2048, 1, 2048);
      return Recurrence(Array::Zero(k.size()), k / (4 * k.square() - 1).sqrt());
    }();
    return known;
  }

  Interval range_;
};

}  // namespace sacpp
