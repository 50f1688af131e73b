#pragma once

#include <cmath>

#include "sacpp/detail/objective/objective.hpp"
#include "sacpp/fields/geometric_median.hpp"

namespace sacpp::detail {

/// The loss r = |theta - x| of the geometric median. Its direction is theta - x.
class DistanceObjective final : public Objective {
 public:
  explicit DistanceObjective(const Specification& spec) : Objective(spec, Kind::distance) {}

  /// The Hessian is that of s = sqrt(r^2 + bandwidth^2), which is I / s - d d' / s^3.
  void differentiate(const Coordinates& coordinates, const Block& rows, const ExpansionPoint& point,
                     Derivatives& out) const override {
    coordinates.design(rows, out.directions);
    out.width = spec().width();
    for (Index j = 0; j < out.width; ++j) {
      Column& column = out.directions[j];
      column = {column.raw, -column.scale, -column.shift, point.theta[j]};
    }
    out.residual.resize(rows.rows());
    kernel.squared_norms(out.directions.left(out.width), out.residual.data());
    if (point.bandwidth > 0) {
      out.isotropic = out.residual + point.bandwidth * point.bandwidth;
      kernel.sqrt(out.isotropic.data(), rows.rows());
      out.isotropic = out.isotropic.inverse();
    }
    kernel.sqrt(out.residual.data(), rows.rows());
    out.gradient.resize(rows.rows());
    for (Index i = 0; i < rows.rows(); ++i) {
      out.gradient[i] = fields::GeometricMedian::factor(out.residual[i]);
    }
    if (!(point.bandwidth > 0)) out.isotropic = out.gradient;
    out.curvature = -out.isotropic.min(1 / least_width).cube();
  }

  /// The expansion is poorest for the rows nearest to theta.
  void sampling_scores(const Derivatives& rows, const ExpansionPoint& point,
                       Array& scores) const override {
    const double radius = std::max(point.trust_radius, least_width);
    scores = radius / (rows.residual + score_softening * radius);
  }

  /// The expansion is trusted over the median distance, or if half the rows lie at theta, up to the
  /// next ones. The bandwidth falls as n^(-1/3), as a density's does for an interval.
  void set_widths(const InverseCdf& distances, double count, ExpansionPoint& point) const override {
    point.trust_radius = std::fmax(2 * half_spread(distances, 0, 0.5), distances.quantile(0.5));
    point.bandwidth = point.trust_radius / (2 * std::cbrt(std::max(count, 1.0)));
  }
};

}  // namespace sacpp::detail
