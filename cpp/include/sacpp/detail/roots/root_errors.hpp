#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/roots/linear_root.hpp"
#include "sacpp/detail/stats/bandwidth.hpp"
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
    const EntryRange range = entry_range(bounds, root.theta, j);
    const double distance = root.held[j]
                                ? -std::abs(residual[j])
                                : std::abs(root.theta[j] - range.nearest_end(root.theta[j]));
    margins[j] = distance == 0 ? 0 : distance / margins[j];
    if (range.low == range.high) margins[j] = -infinity;
    if (field.at_jump[j]) margins[j] = infinity;
  }
  return margins;
}

/// The root once the bounds let go of all that they hold by less than so many standard errors.
inline LinearRoot released_root(const LinearField& field, const LinearRoot& root,
                                const Vector& margins, double errors) {
  Mask held = root.held;
  for (Index j = 0; j < field.size(); ++j) held[j] = held[j] && margins[j] <= -errors;
  return solve_free_entries(field, held, root.theta);
}

/// The standard errors of a root. If it is held with a margin m, the 95% interval of the free root
/// still reaches 1.96 + m errors inside the bound. So the errors include the share 1 + m / 1.96 of
/// the noise that a release would add. An entry that a box holds beyond that gets NaN.
inline Vector root_errors(const Bounds& bounds, const LinearField& field, const LinearRoot& root,
                          const Matrix& covariance) {
  Vector errors = sandwich_errors(root.inverse, covariance);
  if (!root.is_held()) return errors;
  const Vector margins = bound_margins(bounds, field, root, covariance);
  double share = 0;
  for (const double margin : margins) share = std::max(share, margin <= 0 ? 1 + margin / z95 : 0);
  const LinearRoot released = released_root(field, root, margins, z95);
  const Vector wider = released.exists ? sandwich_errors(released.inverse, covariance) : errors;
  for (Index j = 0; j < field.size(); ++j) {
    const double added = std::sqrt(std::max(wider[j] - errors[j], 0.0) * (wider[j] + errors[j]));
    const bool has_none = released.held[j] || (root.held[j] && !released.exists);
    errors[j] = has_none ? undefined : std::hypot(errors[j], share * added);
  }
  return errors;
}

}  // namespace sacpp::detail
