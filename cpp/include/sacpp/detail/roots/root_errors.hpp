#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/roots/linear_root.hpp"
#include "sacpp/detail/stats/sandwich.hpp"

// How the noise in the mean of a linear field, of covariance C, passes to its root.

namespace sacpp::detail {

/// The draws have settled whether a bound is active once its margin is this far from 0.
inline constexpr double clear_margin = 3;

/// The square roots of the diagonal of B C B'.
inline Vector sandwich_errors(const Matrix& bread, const Matrix& covariance) {
  Vector errors = sandwich_variances(bread, covariance);
  for (double& error : errors) error = std::sqrt(error);
  return errors;
}

/// The margin of a ball, which all entries share. To first order it is (radius - |t|) over its
/// standard error, at the free root t. For a held root that is -lambda over its standard error.
inline double ball_margin(double radius, const LinearField& field, const LinearRoot& root,
                          const Matrix& covariance) {
  const Index size = field.size();
  const LinearRoot ridged = root.is_held() ? free_root(field, root.ridge) : root;
  Matrix gradient(1, size);  // Of -|t|^2 / 2 in the mean, at a fixed lambda.
  const double norm = root.theta.norm();
  if (norm == 0) return infinity;
  double distance = root.is_held() ? 0 : norm * (radius - norm);
  for (Index k = 0; k < size; ++k) {
    gradient(0, k) = kernel.dot(root.theta.data(), &ridged.inverse(0, k), size);
    if (root.is_held()) distance -= gradient(0, k) * root.ridge[k] * root.theta[k];
  }
  return distance == 0 ? 0 : distance / sandwich_errors(gradient, covariance)[0];
}

/// For each entry, how many standard errors its root is inside its nearest bound. For a held entry
/// it is negative: -|h_j| at the root, over the standard error of that.
inline Vector bound_margins(const Bounds& bounds, const LinearField& field, const LinearRoot& root,
                            const Matrix& covariance) {
  const Index size = field.size();
  if (!is_bounded(bounds)) return Vector::Constant(size, infinity);
  if (const Ball* ball = ball_around(bounds, field.theta)) {
    return Vector::Constant(size, ball_margin(ball->radius(), field, root, covariance));
  }
  Matrix gradients = root.inverse;  // A held row gets that of h_j: e_j' - A_j inverse.
  const Matrix through_free = product(field.slope, root.inverse);
  for (const Index j : marked(root.held)) {
    for (Index k = 0; k < size; ++k) gradients(j, k) = (j == k ? 1 : 0) - through_free(j, k);
  }
  const Vector residual = field.at(root.theta);
  Vector margins = sandwich_errors(gradients, covariance);
  for (Index j = 0; j < size; ++j) {
    const double end = entry_range(bounds, root.theta, j).nearest_end(root.theta[j]);
    const double distance = root.held[j] ? -std::abs(residual[j]) : std::abs(root.theta[j] - end);
    margins[j] = field.at_atom[j] ? infinity : distance == 0 ? 0 : distance / margins[j];
  }
  return margins;
}

/// The standard errors of a root. An entry that a box clearly holds has none, and gets NaN. Where
/// the draws do not show whether a bound is active, each error is the larger of those with and
/// without it.
inline Vector root_errors(const Bounds& bounds, const LinearField& field, const LinearRoot& root,
                          const Matrix& covariance) {
  Vector errors = sandwich_errors(root.inverse, covariance);
  if (!root.is_held()) return errors;
  const Vector margins = bound_margins(bounds, field, root, covariance);
  Mask clearly_held = root.held;
  for (Index j = 0; j < field.size(); ++j) clearly_held[j] = margins[j] < -clear_margin;
  if (root.ridge.size() > 0 && clearly_held[0]) return errors;
  const LinearRoot looser = solve_free_entries(field, clearly_held, root.theta);
  const Vector wider = looser.exists ? sandwich_errors(looser.inverse, covariance) : errors;
  for (Index j = 0; j < field.size(); ++j) {
    const bool has_none = clearly_held[j] || (root.held[j] && !looser.exists);
    errors[j] = has_none ? undefined : std::max(errors[j], wider[j]);
  }
  return errors;
}

}  // namespace sacpp::detail
