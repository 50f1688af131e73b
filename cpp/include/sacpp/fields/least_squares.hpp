#pragma once

#include "sacpp/fields/terms.hpp"

namespace sacpp::fields {

/// H = (theta'x - y) x, the gradient of half the squared residual.
struct LeastSquares {
  static constexpr Response response = Response::real;
  static constexpr int degree = 2;

  static double slope(double fitted, double y) { return fitted - y; }

  static void expand(const Design& design, const Point& point, Terms& out) {
    design.times(point.theta, out.slope);
    out.slope -= design.last_col();
    out.curvature.setOnes(design.rows());
    out.directions = design;
  }

  static auto concern(const Terms& terms, const Point& /*point*/) { return terms.slope.square(); }

  template <class Archive>
  void serialize(Archive& /*archive*/) {}
};

}  // namespace sacpp::fields
