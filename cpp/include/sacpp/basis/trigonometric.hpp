#pragma once

#include <cmath>

#include "sacpp/basis/basis.hpp"
#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"

namespace sacpp {

/// 1, sqrt(2) cos t, sqrt(2) sin t, sqrt(2) cos 2t, ... for the uniform law on [low, high], where
/// t is w mapped onto [-pi, pi].
class Trigonometric final : public Basis {
 public:
  Trigonometric() = default;
  Trigonometric(double low, double high) : range_(Interval{low, high}.checked()) {}

  const Interval& range() const { return range_; }

  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const override {
    const auto angle = (w.array() - range_.centre()) * (pi / range_.radius());
    Index i = 0;
    constexpr int step = 2 * kernels::lanes;
    for (; i + step <= w.size(); i += step) rows<step>(angle.segment<step>(i), i, values);
    for (; i < w.size(); ++i) rows<1>(angle.segment<1>(i), i, values);
  }

  Array quantile(const Array& levels) const override { return range_.quantile(levels); }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("range", range_);
  }

 private:
  /// Each pair is the one before, turned by the angle.
  template <int Rows>
  SACPP_KERNEL static void rows(const Eigen::Array<double, Rows, 1>& angle, Index first,
                                Eigen::Ref<Matrix>& values) {
    using Lanes = Eigen::Array<double, Rows, 1>;
    const Lanes turn_cos = angle.cos();
    const Lanes turn_sin = angle.sin();
    Lanes cos = std::sqrt(2.0) * turn_cos;
    Lanes sin = std::sqrt(2.0) * turn_sin;
    Eigen::Map<Lanes>(&values(first, 0)).setOnes();
    for (Index k = 1; k < values.cols(); k += 2) {
      Eigen::Map<Lanes>(&values(first, k)) = cos;
      if (k + 1 < values.cols()) Eigen::Map<Lanes>(&values(first, k + 1)) = sin;
      const Lanes next = cos * turn_cos - sin * turn_sin;
      sin = sin * turn_cos + cos * turn_sin;
      cos = next;
    }
  }

  Interval range_{-pi, pi};
};

}  // namespace sacpp
