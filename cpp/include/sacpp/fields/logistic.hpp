#pragma once

#include <cmath>

#include "sacpp/fields/terms.hpp"
#include "sacpp/kernels/expit.hpp"

namespace sacpp::fields {

/// H = (expit(theta'x) - y) x, the gradient of the negative log-likelihood, for y in {0, 1}.
struct Logistic {
  static constexpr Response response = Response::label;
  static constexpr int degree = 2;

  static double slope(double fitted, double y) { return kernels::expit(fitted) - y; }

  /// The residual is the fitted value signed against the label, so that the probability of the
  /// other class is expit(residual), which keeps its digits when it is tiny.
  static void expand(const Design& design, const Point& point, Terms& out) {
    design.times(point.theta, out.residual);
    const auto sign = 1 - 2 * design.last_col();
    out.residual *= sign;
    out.curvature = (-out.residual).max(-300.0).min(300.0).exp();
    out.slope = (1 + out.curvature).inverse();
    out.curvature *= out.slope.square();
    out.slope *= sign;
    out.directions = design;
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
