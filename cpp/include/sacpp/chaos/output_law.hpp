#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/chaos/expansion.hpp"

namespace sacpp {

/// The law of each entry of theta(W), from its values at evenly spread points.
class OutputLaw {
 public:
  OutputLaw(const ChaosExpansion& expansion, Index points)
      : sorted_(expansion.sorted_values(points)) {}

  /// By the inverse-CDF rule; a row a level.
  Matrix quantile(const VectorView& levels) const {
    Matrix found(levels.size(), sorted_.cols());
    for (Index k = 0; k < levels.size(); ++k) {
      const double rank =
          std::ceil(checked_probability(levels[k], "p") * static_cast<double>(sorted_.rows()));
      found.row(k) = sorted_.row(static_cast<Index>(rank) - 1);
    }
    return found;
  }

  /// A row a threshold.
  Matrix cdf(const VectorView& thresholds) const {
    require(!thresholds.hasNaN(), "t must not be NaN");
    Matrix found(thresholds.size(), sorted_.cols());
    for (Index j = 0; j < sorted_.cols(); ++j) {
      const double* first = &sorted_(0, j);
      for (Index k = 0; k < thresholds.size(); ++k) {
        found(k, j) = static_cast<double>(
            std::upper_bound(first, first + sorted_.rows(), thresholds[k]) - first);
      }
    }
    return found / static_cast<double>(sorted_.rows());
  }

 private:
  Matrix sorted_;
};

}  // namespace sacpp
