#pragma once

#include "sacpp/core/options.hpp"
#include "sacpp/fields/quantile.hpp"
#include "sacpp/losses/loss.hpp"

namespace sacpp::losses {

/// (1{y <= eta} - level) (eta - y), so that H = (1{y <= theta'x} - level) x: the quantile's field
/// at the fitted value.
class Pinball final : public Loss {
 public:
  static constexpr const char* kind = "QuantileRegression";

  explicit Pinball(double level)
      : Loss({Smoothness::piecewise_linear, 1, 1, level}), field_(level) {}

  explicit Pinball(const Options& options) : Pinball(options.levels.front()) {
    require(options.levels.size() == 1, "level must be one number for ", kind);
  }

  void values(const Array& eta, const Array& y, Array& values) const override {
    for (Index i = 0; i < y.size(); ++i) values[i] = field_(eta[i], y[i]) * (eta[i] - y[i]);
  }

  void derivatives(const Array& eta, const Array& y, Array& gradient,
                   Array& curvature) const override {
    for (Index i = 0; i < y.size(); ++i) {
      gradient[i] = field_(eta[i], y[i]);
      curvature[i] = 0;
    }
  }

  double gradient_at(double eta, double y) const override { return field_(eta, y); }

 private:
  fields::Quantile field_;
};

}  // namespace sacpp::losses
