#pragma once

#include <cmath>

#include "sacpp/detail/stats/distributions.hpp"

namespace sacpp::detail {

/// Standard errors, and the degrees of freedom of the Student intervals that go with them.
struct StandardErrors {
  Vector values;
  double dof = infinity;
};

/// The error of an overall mean from the means of independent batches (one a column):
/// variance = sum_k share_k (mean_k - mean)^2 / (batches - 1).
inline StandardErrors batch_means_error(const Matrix& means, const Vector& weights) {
  const Vector shares = weights / weights.sum();
  double dof = -1;
  Vector mean = Vector::Zero(means.rows());
  for (Index k = 0; k < shares.size(); ++k) {
    dof += shares[k] > 0 ? 1 : 0;
    mean += shares[k] * means.col(k);
  }
  if (!(dof >= 1)) return {Vector::Constant(means.rows(), undefined), 0};
  Vector errors = Vector::Zero(means.rows());
  for (Index k = 0; k < shares.size(); ++k) {
    const double factor = std::sqrt(shares[k] / dof);
    for (Index j = 0; j < errors.size(); ++j) {
      errors[j] = std::hypot(errors[j], (means(j, k) - mean[j]) * factor);  // In any unit.
    }
  }
  return {errors, dof};
}

/// A row (estimate - t * below, estimate + t * above) for each entry, where t is the critical value
/// of its degrees of freedom. `dof` has a value for each entry, or one for all.
inline Matrix confidence_intervals(const Vector& estimate, const Vector& below, const Vector& above,
                                   const Vector& dof, double confidence) {
  checked_probability(confidence, "confidence");
  Matrix ends(estimate.size(), 2);
  double t = 0;
  for (Index j = 0; j < estimate.size(); ++j) {
    if (j == 0 || (j < dof.size() && dof[j] != dof[j - 1])) t = critical_value(confidence, dof[j]);
    ends(j, 0) = estimate[j] - t * below[j];
    ends(j, 1) = estimate[j] + t * above[j];
  }
  return ends;
}

/// The same where they are symmetric.
inline Matrix confidence_intervals(const Vector& estimate, const StandardErrors& errors,
                                   double confidence) {
  return confidence_intervals(estimate, errors.values, errors.values,
                              Vector::Constant(1, errors.dof), confidence);
}

}  // namespace sacpp::detail
