#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "sacpp/core/types.hpp"

namespace sacpp {

/// What an estimator knows of its parameter, flattened row by row.
struct Result {
  Vector estimate;
  Vector std_error;
  Vector dof = Vector::Constant(1, infinity);  ///< Of Student's t: one for each entry, or for all.
  std::string no_errors;         ///< Why there are no standard errors, if there are none.
  Matrix sides;                  ///< The errors below and above, where intervals are not symmetric.
  Vector companion;              ///< The variances of a mean, or the means of a covariance.
  std::vector<Index> collinear;  ///< Entries that earlier columns make redundant.
  std::vector<Index> separated;  ///< Entries in which the loss has no minimum.
  std::vector<Index> undetermined;  ///< Entries that too few rows decide to show an error.
  std::vector<Index> streamed;  ///< Entries whose error due to streaming exceeds that of sampling.
  std::vector<Index> unmixed;   ///< Entries whose iterates have not forgotten their start.
  bool unchecked = false;       ///< Whether there are too many entries to tell which those are.
  bool converged = true;
  /// Twice a regression's summed loss above the least; only after `fit`.
  double deviance = undefined;
  Index clusters = 0;    ///< Those behind the errors, or 0 if the rows have none.
  bool grouped = false;  ///< Whether a stream has hashed them into that many groups.

  /// The result of no rows.
  static Result unknown(Index size, Index companions = 0) {
    Result result;
    result.estimate = result.std_error = Vector::Constant(size, undefined);
    result.companion = Vector::Constant(companions, undefined);
    return result;
  }

  /// Takes the `values` and the `dof` of some standard errors.
  template <class Errors>
  void set_errors(const Errors& errors) {
    std_error = errors.values;
    dof.setConstant(1, errors.dof);
  }

  void mark_unchecked() {
    std_error.setConstant(estimate.size(), infinity);
    unchecked = true;
  }

  /// Gives such entries infinite errors, unless they have none for another reason.
  void mark_unmixed(const std::vector<Index>& entries) {
    for (const Index j : entries) {
      if (!(std_error[j] < infinity)) continue;
      std_error[j] = infinity;
      unmixed.insert(std::lower_bound(unmixed.begin(), unmixed.end(), j), j);
    }
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("estimate", estimate)("std_error", std_error)("dof", dof)("no_errors", no_errors);
    archive("sides", sides)("companion", companion);
    archive("collinear", collinear)("separated", separated)("converged", converged);
    archive.added("undetermined", undetermined).added("streamed", streamed);
    archive.added("deviance", deviance).added("clusters", clusters).added("grouped", grouped);
    const Index size = estimate.size();
    archive.expect(!no_errors.empty() || std_error.size() == size);
    archive.expect(dof.size() == 1 || dof.size() == size);
    archive.expect(sides.size() == 0 || (sides.rows() == size && sides.cols() == 2));
    for (const auto* entries : {&collinear, &separated, &undetermined, &streamed}) {
      for (const Index j : *entries) archive.expect(j >= 0 && j < size);
    }
  }
};

}  // namespace sacpp
