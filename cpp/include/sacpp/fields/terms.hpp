#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "sacpp/data/screen.hpp"
#include "sacpp/detail/linalg/design.hpp"

// A field that is the gradient of a row's loss also serves the default one-pass solver. It adds:
//   response, degree            what y is, and the power of y's unit that the loss has;
//   expand(design, point, out)  writes each row's Terms;
//   concern(terms, point)       how much each row is worth keeping, up to a common factor;
//   measure(residuals, point)   sets the point's reach and bandwidth.
// The design holds rows in working units: a column of ones if there is an intercept, X, and y.

namespace sacpp::fields {

/// Where a loss is expanded.
struct Point {
  Vector theta;
  double reach = 1;      ///< The change of fitted value over which the expansion fails.
  double bandwidth = 0;  ///< The width over which a kink is smoothed, to give it a curvature.

  template <class Archive>
  void serialize(Archive& archive) {
    archive("theta", theta)("reach", reach)("bandwidth", bandwidth);
  }
};

/// With d the row's direction, its gradient is slope * d, and its Hessian is
/// curvature * d d' + isotropic * I.
struct Terms {
  Array residual;
  Array slope;
  Array curvature;
  Array isotropic;    ///< Empty for a regression.
  Design directions;  ///< Its first columns, as many as theta has.
};

/// The weighted quantiles of a sample of residuals.
class ResidualLaw {
 public:
  ResidualLaw(const Array& residuals, const Block& rows, double stream_weight)
      : count(stream_weight) {
    for (Index i = 0; i < residuals.size(); ++i) {
      if (!std::isnan(residuals[i])) points_.emplace_back(residuals[i], rows.weight(i));
    }
    std::sort(points_.begin(), points_.end());
    for (std::size_t i = 1; i < points_.size(); ++i) points_[i].second += points_[i - 1].second;
  }

  double count;  ///< The weight of all the rows that the sample stands for.

  double quantile(double level) const {
    if (points_.empty()) return 0;
    const double rank = level * points_.back().second;
    return std::partition_point(points_.begin(), points_.end() - 1,
                                [&](const auto& point) { return point.second < rank; })
        ->first;
  }

  /// Half the width of the levels `level` +- `half`, widened past ties; 0 if all is one tie.
  double spread(double level, double half) const {
    constexpr double rounding = 1e-9;
    const double tie = std::max(1e-13, rounding * (quantile(0.95) - quantile(0.05)));
    for (int widening = 0; widening < 64; ++widening, half *= 1.5) {
      const double width = quantile(level + half) - quantile(level - half);
      if (width > tie) return width / 2;
      if (half > 1) break;
    }
    return 0;
  }

 private:
  std::vector<std::pair<double, double>> points_;
};

}  // namespace sacpp::fields
