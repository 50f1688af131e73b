#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/detail/stats/intervals.hpp"

namespace sacpp {

/// The estimate as a run went on, at draws that grow geometrically.
struct Trace {
  std::vector<Count> draws;
  std::vector<Vector> estimates;
  std::vector<Vector> std_errors;  ///< NaN where the method has none yet.

  /// Whether a point this far into the run would stand apart from the last, by a sixteenth.
  bool is_due(Count n_draws) const {
    return draws.empty() || n_draws - draws.back() > draws.back() / 16;
  }

  void add(Count n_draws, const Vector& estimate, const Vector& std_error) {
    if (!draws.empty() && draws.back() == n_draws)
      draws.pop_back(), estimates.pop_back(), std_errors.pop_back();
    draws.push_back(n_draws);
    estimates.push_back(estimate);
    std_errors.push_back(std_error);
  }
};

/// What `find_root` found. Unless it converged or is at a bound, the standard errors are infinite
/// or NaN.
struct Root {
  Vector estimate;
  Vector std_error;
  double dof = infinity;  ///< Of the Student intervals.
  bool converged = false;
  /// The estimate is the constrained root, which is no root of H. An entry that a box clearly holds
  /// has a NaN error.
  bool at_bound = false;
  Count n_draws = 0;
  Count restarts = 0;
  std::string note;  ///< Why it did not converge.
  Trace trace;

  /// A row (low, high) for each entry.
  Matrix conf_int(double confidence = 0.95) const {
    return detail::confidence_intervals(estimate, {std_error, std::max(dof, 1.0)}, confidence);
  }

  void mark_at_bound() {
    converged = false;
    at_bound = true;
    note = "the estimate is at a bound: the field has no root within the bounds";
  }

  void give_up(std::string reason) {
    converged = false;
    std_error = Vector::Constant(estimate.size(), infinity);
    note = std::move(reason);
  }
};

}  // namespace sacpp
