#pragma once

#include <cmath>

#include "sacpp/fields/terms.hpp"

namespace sacpp::fields {

/// H = (expit(theta'x) - y) x, the gradient of the negative log-likelihood, for y in {0, 1}.
struct Logistic {
  static constexpr Response response = Response::label;
  static constexpr int degree = 2;

  static double expit(double fitted) { return 1 / (1 + std::exp(-fitted)); }
  static double slope(double fitted, double y) { return expit(fitted) - y; }

  /// The residual is the fitted value signed against the label, so that the probability of the
  /// other class is expit(residual), which keeps its digits when it is tiny.
  static MatrixView expand(const MatrixView& design, const Point& point, Terms& out) {
    const MatrixView regressors = fit_values(design, point.theta, out.residual);
    const auto sign = 1 - 2 * design.rightCols<1>().array();
    out.residual *= sign;
    out.curvature = (-out.residual).max(-300.0).min(300.0).exp();
    out.slope = (1 + out.curvature).inverse();
    out.curvature *= out.slope.square();
    out.slope *= sign;
    return regressors;
  }

  /// log(1 + exp(residual)), from the probability of the likelier class.
  static Array loss(const Terms& terms) {
    return terms.residual.max(0.0) - terms.slope.abs().max(1 - terms.slope.abs()).log();
  }

  static auto concern(const Terms& terms, const Point& /*point*/) {
    return terms.slope.square() + terms.curvature;
  }

  template <class Archive>
  void serialize(Archive& /*archive*/) {}
};

}  // namespace sacpp::fields
