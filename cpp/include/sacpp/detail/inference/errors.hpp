#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/core/result.hpp"
#include "sacpp/detail/base/batches.hpp"
#include "sacpp/detail/objective/coordinates.hpp"
#include "sacpp/detail/stats/intervals.hpp"
#include "sacpp/detail/stats/sandwich.hpp"

// From sums in working coordinates to the standard errors that are reported.

namespace sacpp::detail {

/// The variance of each entry of the estimate, in working units but about the raw origin.
struct EntryVariances {
  Matrix bread;  ///< It takes a summed gradient to those entries.
  Vector values;
  Vector dof = Vector::Constant(1, infinity);
  std::vector<Index> undetermined;

  /// The plain sandwich.
  EntryVariances(Matrix to_entries, const Matrix& meat)
      : bread(std::move(to_entries)), values(sandwich_variances(bread, meat)) {}

  void report(const Coordinates& coordinates, Result& result) const {
    result.std_error = to_raw(coordinates).in_new_units(values.cwiseSqrt());
    result.dof = dof;
    result.undetermined = undetermined;
  }
};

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

/// Marks the errors that so many rows cannot settle. A location needs two, and a regression more
/// than it has coefficients for a predictor. An entry keeps one reason to have no error.
inline void mark_unsettled(Result& result, const Specification& spec, double rows) {
  constexpr double rounding = 1e-9;  // Of a sample's count of rows.
  const Index dropped = static_cast<Index>(result.collinear.size()) / spec.predictors();
  const Index rank = spec.is_regression() ? spec.width() - dropped : 1;
  if (!(rows > static_cast<double>(rank) * (1 + rounding)) || !result.converged) {
    result.std_error.setConstant(undefined);
    result.undetermined.clear();
    result.streamed.clear();
  }
  for (const Index j : result.undetermined) result.std_error[j] = infinity;
  for (const Index j : result.collinear) result.std_error[j] = undefined;
  for (const Index j : result.separated) result.std_error[j] = infinity;
  const auto remove = [](std::vector<Index>& entries, const std::vector<Index>& others) {
    for (const Index j : others)
      entries.erase(std::remove(entries.begin(), entries.end(), j), entries.end());
  };
  for (const auto* others : {&result.collinear, &result.separated}) {
    remove(result.undetermined, *others);
    remove(result.streamed, *others);
  }
  remove(result.streamed, result.undetermined);
}

}  // namespace sacpp::detail
