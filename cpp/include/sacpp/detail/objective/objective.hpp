#pragma once

#include <algorithm>
#include <utility>

#include "sacpp/detail/objective/coordinate_change.hpp"
#include "sacpp/detail/objective/derivatives.hpp"
#include "sacpp/detail/stats/inverse_cdf.hpp"

namespace sacpp::detail {

/// The loss of a row as a function of theta, in working coordinates: what an M-estimator sums.
class Objective {
 public:
  /// It decides the exact solver and the bread of the sandwich.
  enum class Kind : std::uint8_t { quadratic, smooth, piecewise_linear, distance };

  Objective(Specification spec, Kind kind) : spec_(std::move(spec)), kind_(kind) {}
  virtual ~Objective() = default;

  const Specification& spec() const { return spec_; }
  Kind kind() const { return kind_; }

  /// At a kink the curvature is a density, which must be smoothed over a bandwidth.
  bool has_kink() const { return kind_ == Kind::piecewise_linear || kind_ == Kind::distance; }

  virtual void differentiate(const Coordinates& coordinates, const Block& rows,
                             const ExpansionPoint& point, Derivatives& out) const = 0;

  /// How much each row is worth keeping in a sample, for a unit of leverage and up to a factor.
  virtual void sampling_scores(const Derivatives& rows, const ExpansionPoint& point,
                               Array& scores) const = 0;

  /// Sets the widths of a point with a kink, from the law of the residuals there of `count` rows.
  virtual void set_widths(const InverseCdf& /*residuals*/, double /*count*/,
                          ExpansionPoint& /*point*/) const {}

  /// Adapts a point that has those widths to the thinning of a stream of `count` rows.
  virtual void set_sampling_widths(const InverseCdf& /*residuals*/, double /*count*/,
                                   ExpansionPoint& /*point*/) const {}

 protected:
  /// A score that falls as 1 / (residual / trust radius + this) stays bounded at the kink.
  static constexpr double score_softening = 0.05;

  /// Stands for a width of 0 in a division.
  static constexpr double least_width = 1e-100;

  /// Half the distance between the quantiles at `level` +- `half`. That range of levels is widened
  /// until it passes any tie; the result is 0 if all residuals are one tie.
  static double half_spread(const InverseCdf& residuals, double level, double half) {
    constexpr double rounding = 1e-13;     // Of a residual, in working units.
    constexpr double solver_error = 1e-9;  // Relative to the bulk of the residuals.
    constexpr double widening = 1.5;
    constexpr double outliers = 0.05;  // The bulk leaves out this share at each end.
    const double bulk = residuals.quantile(1 - outliers) - residuals.quantile(outliers);
    const double tie = std::max(rounding, solver_error * bulk);
    for (half = std::max(half, epsilon); half <= widening; half *= widening) {
      const double width = residuals.quantile(level + half) - residuals.quantile(level - half);
      if (width > tie) return width / 2;
    }
    return 0;
  }

 private:
  Specification spec_;
  Kind kind_;
};

}  // namespace sacpp::detail
