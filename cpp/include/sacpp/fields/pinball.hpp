#pragma once

#include <cmath>

#include "sacpp/detail/stats/distributions.hpp"
#include "sacpp/fields/quantile.hpp"
#include "sacpp/fields/terms.hpp"

namespace sacpp::fields {

/// H = (1{y <= theta'x} - level) x, the gradient of the pinball loss of quantile regression.
class Pinball {
 public:
  static constexpr Response response = Response::real;
  static constexpr int degree = 1;

  Pinball() = default;
  explicit Pinball(double level) : quantile_(level) {}

  double level() const { return quantile_.level(); }
  double slope(double fitted, double y) const { return quantile_(fitted, y); }

  /// A row on the fitted plane counts as `level` below it, so its slope is 0. The curvature is a
  /// Gaussian kernel at the residual: Powell's estimate of the density.
  void expand(const Design& design, const Point& point, Terms& out) const {
    design.times(point.theta, out.residual);
    out.residual = design.last_col() - out.residual;
    const double tie = 1e-7 * point.bandwidth;
    out.slope.resize(design.rows());
    for (Index i = 0; i < design.rows(); ++i) {
      out.slope[i] = std::abs(out.residual[i]) <= tie ? 0 : slope(0, out.residual[i]);
    }
    if (point.bandwidth > 0) {
      out.curvature = (-0.5 * (out.residual / point.bandwidth).square()).max(-300.0).exp() *
                      (normal_density(0) / point.bandwidth);
    } else {
      out.curvature.setZero(design.rows());
    }
    out.directions = design;
  }

  /// Rows near the plane are those that may still change side.
  static auto concern(const Terms& terms, const Point& point) {
    const double reach = std::max(point.reach, 1e-100);
    return (terms.residual.abs() / reach + (point.bandwidth / reach + 0.05)).inverse();
  }

  /// The bandwidth covers the Hall-Sheather range of levels; a Gaussian kernel matches the
  /// variance of a uniform one when it is sqrt(3) times narrower.
  void measure(const ResidualLaw& residuals, Point& point) const {
    const double z = normal_quantile(level());
    const double density = normal_density(z);
    const double half = std::cbrt(3.84 * 1.5 * density * density / (2 * z * z + 1) /
                                  std::max(residuals.count, 1.0));
    const double tail = std::min(level(), 1 - level());
    point.bandwidth = residuals.spread(level(), std::min(half, 0.9 * tail)) / std::sqrt(3.0);
    point.reach = residuals.spread(level(), tail / 2);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("quantile", quantile_);
  }

 private:
  Quantile quantile_;
};

}  // namespace sacpp::fields
