#pragma once

#include <cmath>

#include "sacpp/detail/objective/objective.hpp"
#include "sacpp/fields/geometric_median.hpp"

namespace sacpp::detail {

/// The loss r = |theta - x| of the geometric median. Its direction is theta - x.
class DistanceObjective final : public Objective {
 public:
  explicit DistanceObjective(const Specification& spec) : Objective(spec, Kind::distance) {}

  /// The Hessian is that of s = sqrt(r^2 + bandwidth^2), which is I / s - d d' / s^3. A compact
  /// smoothing takes s = max(r, bandwidth) and multiplies I by (3 - r^2 / s^2) / 2: that is
  /// Epanechnikov's kernel along d, and the true Hessian beyond the bandwidth.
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
    const bool smoothed = point.bandwidth > 0;
    if (smoothed && !point.compact) {
      out.isotropic = out.residual + point.bandwidth * point.bandwidth;
      kernel.sqrt(out.isotropic.data(), rows.rows());
      out.isotropic = out.isotropic.inverse();
    }
    kernel.sqrt(out.residual.data(), rows.rows());
    out.gradient.resize(rows.rows());
    for (Index i = 0; i < rows.rows(); ++i) {
      out.gradient[i] = fields::GeometricMedian::factor(out.residual[i]);
    }
    if (!smoothed) out.isotropic = out.gradient;
    if (smoothed && point.compact) out.isotropic = out.residual.max(point.bandwidth).inverse();
    out.curvature = -out.isotropic.min(1 / least_width).cube();
    if (point.compact) out.isotropic *= 1.5 - 0.5 * (out.residual * out.isotropic).square();
  }

  /// The expansion is poorest for the rows nearest to theta. Where one column holds nearly all
  /// the spread, the few nearest rows decide the other columns' medians. The second term then keeps
  /// every row within a few bandwidths, which is where the median will end. It fades when the rows
  /// spread in more directions, since none is then so near.
  void sampling_scores(const Derivatives& rows, const ExpansionPoint& point,
                       Array& scores) const override {
    constexpr double peak = 4;  // On rows along one line, it draws about half of the sample.
    const double radius = std::max(point.trust_radius, least_width);
    const double width = std::max(point.bandwidth, least_width);
    scores = radius / (rows.residual + score_softening * radius) +
             peak * width * radius / (rows.residual.square() + width * width);
  }

  /// The expansion is trusted over the median distance, or if half the rows lie at theta, up to the
  /// next ones. The bandwidth falls as n^(-1/3), as a density's does for an interval.
  void set_widths(const InverseCdf& distances, double count, ExpansionPoint& point) const override {
    point.trust_radius = std::fmax(2 * half_spread(distances, 0, 0.5), distances.quantile(0.5));
    // Of the radius. More would bias the bread of a small sample.
    constexpr double smoothing = 0.5;
    point.bandwidth = smoothing * point.trust_radius / std::cbrt(std::max(count, 1.0));
  }

  /// The smoothing covers only rows that are kept, so those that are dropped leave their true
  /// Hessian. The tails of a kernel would move the median past the few rows that decide it.
  void set_sampling_widths(const InverseCdf& /*distances*/, double count,
                           ExpansionPoint& point) const override {
    constexpr double width = 4;  // Of radius / sqrt(n): about two standard errors of a median.
    point.bandwidth = width * point.trust_radius / std::sqrt(count);
    point.compact = true;
  }
};

}  // namespace sacpp::detail
