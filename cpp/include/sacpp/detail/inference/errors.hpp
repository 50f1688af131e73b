#pragma once

#include <cmath>

#include "sacpp/core/result.hpp"
#include "sacpp/detail/base/batches.hpp"
#include "sacpp/detail/objective/coordinates.hpp"
#include "sacpp/detail/stats/intervals.hpp"
#include "sacpp/detail/stats/sandwich.hpp"

// From sums in working coordinates to the standard errors that are reported.

namespace sacpp::detail {

/// Of the covariance bread * meat * bread'.
inline Vector sandwich_errors(const Coordinates& coordinates, const Matrix& bread,
                              const Matrix& meat) {
  const CoordinateChange raw = to_raw(coordinates);
  return raw.in_new_units(sandwich_variances(raw.uncentred(bread), meat).cwiseSqrt());
}

/// The batches for serial errors: about sqrt(rows) at most, so that each is long as well.
template <class Summary>
Batches<Summary> long_batches(Batches<Summary> batches) {
  constexpr double fewest = 4;
  batches.shrink_to(
      static_cast<std::size_t>(std::max(fewest, std::sqrt(static_cast<double>(batches.items())))));
  return batches;
}

/// Summed gradients (one column a batch) of consecutive batches of rows, and the batches' sizes.
struct BatchScores {
  Matrix sums;
  Vector sizes;

  /// By batch means: alone, batch k would move theta by bread * sum_k / share_k.
  StandardErrors errors(const Coordinates& coordinates, const Matrix& bread) const {
    const CoordinateChange raw = to_raw(coordinates);
    Matrix moves = raw.uncentred(product(bread, sums));
    for (Index k = 0; k < sizes.size(); ++k) moves.col(k) *= sizes.sum() / sizes[k];
    const StandardErrors errors = batch_means_error(moves, sizes);
    return {raw.in_new_units(errors.values), errors.dof};
  }
};

/// Marks the errors that rows of this total weight cannot settle. A location needs two rows, and a
/// regression more than it has coefficients for a predictor.
inline void mark_unsettled(Result& result, const Specification& spec, double weight) {
  const Index dropped = static_cast<Index>(result.collinear.size()) / spec.predictors();
  const Index rank = spec.is_regression() ? spec.width() - dropped : 1;
  if (!(weight > static_cast<double>(rank)) || !result.converged) {
    result.std_error.setConstant(undefined);
  }
  for (const Index j : result.collinear) result.std_error[j] = undefined;
  for (const Index j : result.separated) result.std_error[j] = infinity;
}

}  // namespace sacpp::detail
