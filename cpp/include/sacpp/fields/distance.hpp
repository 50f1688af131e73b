#pragma once

#include <cmath>

#include "sacpp/fields/terms.hpp"

namespace sacpp::fields {

/// The loss |theta - x|, whose gradient is the field of the geometric median.
struct Distance {
  static constexpr Response response = Response::none;
  static constexpr int degree = 1;

  /// Writes theta - x as the directions, and their lengths as the residuals.
  static void locate(const Design& design, const Vector& theta, Terms& out) {
    out.directions.reset(design.rows(), design.cols());
    for (Index j = 0; j < design.cols(); ++j) {
      out.directions[j] = {design[j].raw, -design[j].scale, -design[j].shift, theta[j]};
    }
    out.residual.resize(design.rows());
    kernel.squared_norms(out.directions.left(design.cols()), out.residual.data());
    out.slope.resize(design.rows());
    for (Index i = 0; i < design.rows(); ++i) {
      const double length = out.residual[i] = std::sqrt(out.residual[i]);
      out.slope[i] = length > 0 ? 1 / length : 0;
    }
  }

  /// The Hessian is that of sqrt(distance^2 + bandwidth^2).
  static void expand(const Design& design, const Point& point, Terms& out) {
    locate(design, point.theta, out);
    if (point.bandwidth > 0) {
      out.isotropic = (out.residual.square() + point.bandwidth * point.bandwidth).sqrt().inverse();
    } else {
      out.isotropic = out.slope;
    }
    out.curvature = -out.isotropic.min(1e100).cube();
  }

  /// The expansion is poorest for the rows nearest to theta.
  static auto concern(const Terms& terms, const Point& point) {
    return (terms.residual * (1 / std::max(point.reach, 1e-100)) + 0.05).inverse();
  }

  static void measure(const ResidualLaw& distances, Point& point) {
    point.reach = 2 * distances.spread(0, 0.5);
    if (distances.quantile(0.5) > point.reach) point.reach = distances.quantile(0.5);
    point.bandwidth = 0.5 * point.reach / std::cbrt(std::max(distances.count, 1.0));
  }

  template <class Archive>
  void serialize(Archive& /*archive*/) {}
};

}  // namespace sacpp::fields
