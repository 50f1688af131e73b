#pragma once

#include <algorithm>
#include <cmath>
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

/// What `find_root` found. An entry that the draws do not settle has an infinite error, and the
/// root has then not converged.
struct Root {
  Vector estimate;
  Vector std_error;  ///< The larger of the next two.
  /// The errors on each side. They differ where the estimate is skewed, or the field is curved.
  Vector below;
  Vector above;
  Matrix correlation;     ///< Of the estimate's entries, or empty if the method does not know it.
  double dof = infinity;  ///< Of the Student intervals.
  bool converged = false;
  /// The estimate is the constrained root, which is no root of H. An entry that a box clearly holds
  /// has a NaN error.
  bool at_bound = false;
  Count n_draws = 0;
  Count n_omitted = 0;  ///< Of those, the ones that failed.
  Count restarts = 0;
  std::string note;            ///< Why it did not converge.
  bool step_at_fault = false;  ///< If so, another step could do, and not only more draws.
  Trace trace;

  /// A row (low, high) for each entry.
  Matrix conf_int(double confidence = 0.95) const {
    return detail::confidence_intervals(estimate, below, above,
                                        Vector::Constant(1, std::max(dof, 1.0)), confidence);
  }

  /// Of `estimate`. Its diagonal is the square of `std_error`, and what is not known is NaN.
  Matrix covariance() const {
    Matrix found(estimate.size(), estimate.size());
    for (Index k = 0; k < found.cols(); ++k) {
      for (Index j = 0; j < found.rows(); ++j) {
        const double share = j == k ? 1 : correlation.size() > 0 ? correlation(j, k) : undefined;
        found(j, k) = share * (std_error[j] * std_error[k]);
      }
    }
    return found;
  }

  void take_longer_sides() {
    std_error = below;
    for (Index j = 0; j < below.size(); ++j) std_error[j] = std::max(below[j], above[j]);
  }

  void take_correlation(const Matrix& covariance) {
    correlation = covariance;
    for (Index k = 0; k < covariance.cols(); ++k) {
      for (Index j = 0; j <= k; ++j) {
        const double scale = std::sqrt(covariance(j, j)) * std::sqrt(covariance(k, k));
        correlation(j, k) = correlation(k, j) = scale > 0 ? covariance(j, k) / scale : 0;
      }
    }
  }

  void mark_at_bound() {
    converged = false;
    at_bound = true;
    note = "the estimate is at a bound: the field has no root within the bounds";
  }

  /// Makes one entry's errors infinite. The first reason stays.
  void give_up(Index entry, const std::string& reason) {
    if (converged || at_bound || note.empty()) note = reason;
    converged = at_bound = false;
    std_error[entry] = below[entry] = above[entry] = infinity;
    for (Index k = 0; k < correlation.rows(); ++k)
      correlation(entry, k) = correlation(k, entry) = undefined;
  }

  void give_up(std::string reason) {
    converged = at_bound = false;
    std_error = below = above = Vector::Constant(estimate.size(), infinity);
    correlation.resize(0, 0);
    note = std::move(reason);
  }

  void give_up_on_steps(const std::string& reason) {
    give_up(reason + ": change step, or use method=\"newton\"");
    step_at_fault = true;
  }
};

}  // namespace sacpp
