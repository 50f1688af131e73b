#pragma once

#include <array>
#include <cmath>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"

namespace sacpp {

/// The step size scale * t^-exponent, for t = 1, 2, ... An exponent of 0 is a constant step.
class PowerStep {
 public:
  /// The step of the textbook methods when none is given.
  PowerStep() = default;

  PowerStep(double scale, double exponent) : scale_(scale), exponent_(exponent) {
    require(scale > 0 && scale < infinity, "step scale must be positive and finite, got ", scale);
    require(exponent >= 0 && exponent <= 1, "step exponent must be in [0, 1], got ", exponent);
  }

  double scale() const { return scale_; }
  double exponent() const { return exponent_; }
  double operator()(double t) const { return scale_ * std::pow(t, -exponent_); }

  /// The steps at each of `times`; exp and log vectorise where pow does not.
  template <class Times>
  auto at(const Eigen::ArrayBase<Times>& times) const {
    return scale_ * (-exponent_ * times.log()).exp();
  }

  /// The steps at `first`, `first` + 1, and so on. Late in a run they differ so little that a
  /// binomial series about the middle one gives them to rounding.
  template <class Steps>
  void fill(double first, Eigen::ArrayBase<Steps>& steps) const {
    const auto half = static_cast<double>(steps.size() - 1) / 2;
    const double middle = first + half;
    if (middle < 256 * half) {
      steps = at(Steps::LinSpaced(steps.size(), first, middle + half).eval());
      return;
    }
    std::array<double, 7> series{(*this)(middle)};
    for (int k = 1; k < 7; ++k) series[k] = series[k - 1] * ((1 - exponent_ - k) * (1.0 / k));
    const auto [c0, c1, c2, c3, c4, c5, c6] = series;
    const double unit = 1 / middle;
    double* const out = steps.derived().data();
    for (int i = 0, count = static_cast<int>(steps.size()); i < count; ++i) {
      const double t = (i - half) * unit;
      out[i] = (((((c6 * t + c5) * t + c4) * t + c3) * t + c2) * t + c1) * t + c0;
    }
  }

  bool operator==(const PowerStep& other) const {
    return scale_ == other.scale_ && exponent_ == other.exponent_;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("scale", scale_)("exponent", exponent_);
    archive.expect(scale_ > 0 && scale_ < infinity && exponent_ >= 0 && exponent_ <= 1);
  }

 private:
  double scale_ = 1;
  double exponent_ = 2.0 / 3;
};

/// The whole number floor(scale * t^exponent), for t = 1, 2, ... An exponent of 0 is a constant.
class PowerGrowth {
 public:
  PowerGrowth() = default;

  PowerGrowth(double scale, double exponent) : scale_(scale), exponent_(exponent) {
    require(scale >= 0 && scale < infinity, "growth scale must be finite and not negative, got ",
            scale);
    require(exponent >= 0 && exponent < infinity,
            "growth exponent must be finite and not negative, got ", exponent);
  }

  double scale() const { return scale_; }
  double exponent() const { return exponent_; }

  /// Saturates at 2^62.
  Count operator()(Count t) const {
    if (scale_ == 0) return 0;
    const double growth = exponent_ == 0 ? 1 : std::pow(static_cast<double>(t), exponent_);
    return static_cast<Count>(std::min(scale_ * growth, 0x1p62));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("scale", scale_)("exponent", exponent_);
    archive.expect(scale_ >= 0 && scale_ < infinity && exponent_ >= 0 && exponent_ < infinity);
  }

 private:
  double scale_ = 1;
  double exponent_ = 0;
};

}  // namespace sacpp
