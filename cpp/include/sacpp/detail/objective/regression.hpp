#pragma once

#include <cmath>
#include <memory>

#include "sacpp/detail/objective/objective.hpp"
#include "sacpp/detail/stats/bandwidth.hpp"

namespace sacpp::detail {

/// A loss at the linear predictors eta_k = theta_k'z + offset.
class RegressionObjective : public Objective {
 public:
  using Objective::Objective;

  void differentiate(const Coordinates& coordinates, const Block& rows, const ExpansionPoint& point,
                     Derivatives& out) const override {
    const Index count = rows.rows();
    coordinates.design(rows, out.directions);
    out.width = coordinates.spec().width();
    out.predictors = spec().predictors();
    out.project(point.theta, out.eta);
    for (Index k = 0; spec().has_offset_column() && k < out.predictors; ++k) {
      Array::Map(&out.eta[k * count], count) += out.directions.col(out.directions.cols() - 2);
    }
    out.y = out.directions.last_col();
    out.gradient.resize(out.eta.size());
    out.curvature.resize(out.eta.size() * out.predictors);
    spec().loss->derivatives(out.eta, out.y, out.gradient, out.curvature);
    if (coordinates.loss_scale() == 1) return;
    out.gradient *= coordinates.loss_scale();
    out.curvature *= coordinates.loss_scale();
  }

  /// The sample must give the meat of the sandwich and, unless that is constant, the curvature.
  void sampling_scores(const Derivatives& rows, const ExpansionPoint& point,
                       Array& scores) const override {
    rows.information(kind() == Kind::quadratic ? 0 : point.dispersion, scores);
    if (point.dispersion != 1) scores /= point.dispersion;
  }
};

/// The same where the loss has a kink at eta = y.
class KinkedRegressionObjective final : public RegressionObjective {
 public:
  using RegressionObjective::RegressionObjective;

  /// A row on the fitted plane takes the subgradient 0. The curvature is a Gaussian kernel at the
  /// residual: Powell's estimate of the density.
  void differentiate(const Coordinates& coordinates, const Block& rows, const ExpansionPoint& point,
                     Derivatives& out) const override {
    constexpr double on_the_plane = 1e-7;  // Of the bandwidth; above the solver's error.
    RegressionObjective::differentiate(coordinates, rows, point, out);
    out.residual = out.y - out.eta;
    const double tie = on_the_plane * point.bandwidth;
    for (Index i = 0; i < rows.rows(); ++i) {
      if (std::abs(out.residual[i]) <= tie) out.gradient[i] = 0;
    }
    if (point.bandwidth == 0) return;
    out.curvature = losses::exponential(-0.5 * (out.residual * (1 / point.bandwidth)).square()) *
                    (normal_density(0) / point.bandwidth);
  }

  /// Rows near the plane are those that may still change side. At an extreme level the bulk may be
  /// near in value though far in rank, as zeros are below a long tail. Its scores are cut to the
  /// share of the other rows, so that its numbers cannot crowd those out.
  void sampling_scores(const Derivatives& rows, const ExpansionPoint& point,
                       Array& scores) const override {
    const double radius = std::max(point.trust_radius, least_width);
    scores = radius / (rows.residual.abs() + score_softening * radius);
    if (point.bulk_edge == infinity) return;
    const double side = towards_bulk();
    const double cut = tails_to_bulk * tail();
    for (Index i = 0; i < rows.rows(); ++i) {
      scores[i] *= side * rows.residual[i] >= point.bulk_edge ? cut : 1;
    }
  }

  /// The bandwidth spans Hall and Sheather's range of levels. A Gaussian kernel has the variance of
  /// that uniform one when it is sqrt(3) times narrower. The expansion is trusted until the plane
  /// has crossed half of the nearer tail.
  void set_widths(const InverseCdf& residuals, double count, ExpansionPoint& point) const override {
    point.bandwidth =
        half_spread(residuals, level(), hall_sheather(level(), count)) / std::sqrt(3.0);
    point.trust_radius = half_spread(residuals, level(), tail() / 2);
  }

  /// When the plane moves by d, the rows that change side add a variance of order d to the
  /// gradient, and a kernel of width h one of order d^2 / h. So a narrow kernel gains little on a
  /// short move and ruins a long one, such as a gross outlier in X forces. The kernel is made as
  /// wide as a long move, but stays clear of the bulk.
  void set_sampling_widths(const InverseCdf& residuals, double /*count*/,
                           ExpansionPoint& point) const override {
    constexpr double radii = 2;
    constexpr double widths_to_bulk = 10;  // Its rows of high leverage lie well inside the edge.
    // Of the density's bandwidth, if the plane is in the bulk.
    constexpr double least_share = 0.25;
    const double edge = level() + towards_bulk() * tails_to_bulk * tail();
    if (edge > 0 && edge < 1) point.bulk_edge = towards_bulk() * residuals.quantile(edge);
    point.bandwidth =
        std::max(least_share * point.bandwidth,
                 std::min(radii * point.trust_radius, point.bulk_edge / widths_to_bulk));
  }

 private:
  /// The bulk begins so many times the tail's share of the rows from the level. With fewer, a
  /// poor first fit puts rows in the bulk that end up beyond the plane.
  static constexpr double tails_to_bulk = 64;

  double level() const { return spec().loss->properties().level; }
  double tail() const { return std::min(level(), 1 - level()); }

  /// The sign of most residuals.
  double towards_bulk() const { return level() > 0.5 ? -1 : 1; }
};

}  // namespace sacpp::detail
