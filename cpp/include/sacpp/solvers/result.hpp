#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "sacpp/detail/base/batches.hpp"
#include "sacpp/detail/solvers/iterate_average.hpp"

namespace sacpp {

/// What an estimator knows of its parameter, flattened row by row.
struct Result {
  Vector estimate;
  StandardErrors errors;
  std::string no_errors;         ///< Why there are no standard errors, if there are none.
  Matrix sides;                  ///< The errors below and above, where intervals are not symmetric.
  Vector companion;              ///< The variances of a mean, or the means of a covariance.
  std::vector<Index> collinear;  ///< Entries that earlier columns make redundant.
  std::vector<Index> separated;  ///< Entries whose likelihood has no maximum.
  bool converged = true;

  /// The result of no rows.
  static Result unknown(Index size, Index companions = 0) {
    Result result;
    result.estimate = result.errors.values = Vector::Constant(size, undefined);
    result.companion = Vector::Constant(companions, undefined);
    return result;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("estimate", estimate)("values", errors.values)("dof", errors.dof)(
        "no_errors", no_errors)("sides", sides)("companion", companion)("collinear", collinear)(
        "separated", separated)("converged", converged);
    const Index size = estimate.size();
    archive.expect(!no_errors.empty() || errors.values.size() == size);
    archive.expect(sides.size() == 0 || (sides.rows() == size && sides.cols() == 2));
    for (const Index j : collinear) archive.expect(j >= 0 && j < size);
    for (const Index j : separated) archive.expect(j >= 0 && j < size);
  }
};

/// The batches for serial errors: about sqrt(rows) at most, so that each is long as well.
template <class Summary>
Batches<Summary> long_batches(Batches<Summary> batches) {
  Count rows = 0;
  for (const auto& batch : batches.all()) rows += batch.size;
  batches.shrink_to(static_cast<std::size_t>(std::max(4.0, std::sqrt(static_cast<double>(rows)))));
  return batches;
}

}  // namespace sacpp
