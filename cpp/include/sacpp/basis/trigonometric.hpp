#pragma once

#include "sacpp/basis/basis.hpp"
#include "sacpp/detail/linalg/products.hpp"

namespace sacpp {

/// 1, sqrt(2) cos t, sqrt(2) sin t, sqrt(2) cos 2t, ... for the uniform law on [low, high], where
/// t is w mapped onto [-pi, pi].
class Trigonometric final : public Basis {
 public:
  Trigonometric() = default;
  Trigonometric(double low, double high) : range_(Interval{low, high}.checked()) {}

  const Interval& range() const { return range_; }

  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const override {
    detail::kernel.harmonics(w.data(), range_.centre(), pi / range_.radius(),
                             detail::strided(values));
  }

  Array quantile(const Array& levels) const override { return range_.quantile(levels); }

  /// The midpoint rule is exact for frequencies below its size, and that of B_k is at most k.
  Index exact_nodes(Index degree) const override { return degree + 1; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("range", range_);
  }

 private:
  Interval range_{-pi, pi};
};

}  // namespace sacpp
