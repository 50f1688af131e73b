#pragma once

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <algorithm>
#include <vector>

#include "sacpp/roots/bracket.hpp"

namespace sacpp {

/// Inverts a matrix whose rows and columns may be in any units. False if it is singular.
inline bool invert(const Matrix& matrix, Matrix& inverse) {
  if (matrix.size() == 1) {
    inverse = matrix.cwiseInverse();
    return std::isfinite(inverse(0, 0)) && inverse(0, 0) != 0;
  }
  const Vector rows = matrix.cwiseAbs().rowwise().maxCoeff().cwiseInverse();
  Matrix scaled = rows.asDiagonal() * matrix;
  const Vector columns = scaled.cwiseAbs().colwise().maxCoeff().cwiseInverse();
  scaled = scaled * columns.asDiagonal();
  inverse = scaled.partialPivLu().inverse();
  if (!all_finite(inverse) || inverse.cwiseAbs().maxCoeff() > 1e13) return false;
  inverse = columns.asDiagonal() * inverse * rows.asDiagonal();
  return true;
}

/// The Cholesky factor of a covariance, nudged to be regular. A variable with no variance gets 1.
inline Matrix regular_factor(Matrix covariance) {
  auto variances = covariance.diagonal().array();
  variances = (variances > 0).select(variances * (1 + 1e-11), 1);
  return covariance.llt().matrixL();
}

inline Vector solve_lower(const Matrix& factor, Vector right) {
  for (Index i = 0; i < right.size(); ++i) {
    right[i] /= factor(i, i);
    right.tail(right.size() - 1 - i) -= double{right[i]} * factor.col(i).tail(right.size() - 1 - i);
  }
  return right;
}

/// The coefficients of the regression of some variables on control variates, one column each.
inline Matrix control_coefficients(Matrix control_covariance, const Matrix& cross_covariance) {
  auto variances = control_covariance.diagonal().array();
  variances = (variances > 0).select(variances * (1 + 1e-9), 1);
  return control_covariance.llt().solve(cross_covariance);
}

/// The mean field of one group of draws, to first order around a point.
struct Linearization {
  Vector theta;
  Matrix probes;  ///< The half-steps of the finite differences, one a column.

  Reading first_row;  ///< With its grain, if read for a search that is sure to come.
  Vector mean;
  Vector error;          ///< Of `mean`, as if its draws were independent, unless they form a chain.
  Vector controlled;     ///< `mean` after the control variates.
  Matrix covariance;     ///< Of `controlled`.
  Vector contrast;       ///< Half the difference between the halves of the group.
  double inflation = 1;  ///< Of the variance, by serial dependence.

  Matrix displacement;  ///< The probes as made, within the bounds.
  Matrix response;      ///< The change of `mean` along each.
  Matrix decoder;       ///< The inverse of `response`.
  Matrix inverse;       ///< Of the slope. Pinned coordinates have zeros.
  Array support;        ///< For each probe, the number of draws that it changed, in effect.
  Array leeway;         ///< For a row of H with no noise, a change known to be linear.
  double depth =
      0;  ///< Over how many standard errors the mean is linear: for an indicator, sqrt(events).
  double atom_depth = 0;                        ///< The same for the coordinates at atoms.
  double margin = 0;                            ///< The least `Bracket::margin` of those.
  double curvature = 0;                         ///< The second derivative of a scalar field.
  Eigen::Array<bool, Eigen::Dynamic, 1> exact;  ///< The probes whose last response had no noise,
  bool reuses_exact = false;                    ///< and whether the next slope is to keep those.
  bool wants_slope = true;
  bool is_guess = false;  ///< Nothing vouches for theta, so it is never taken as plausible.
  bool sloped = false;
  bool bent = false;  ///< The mean is far from linear over a probe.

  std::vector<Bracket::Outcome> outcomes;  ///< Of the last search along each coordinate.
  bool solved = false;                     ///< theta was moved to the group's own root.
  bool failed = false;

  template <class Point, class Steps>
  void restart(const Point& point, const Steps& steps, bool with_slope = true) {
    wants_slope = with_slope;
    depth = atom_depth = margin = infinity;
    theta = point;
    probes = steps;
    outcomes.assign(theta.size(), Bracket::searching);
    support.setZero(theta.size());
    leeway.setZero(theta.size());
    reuses_exact = is_guess = sloped = bent = solved = failed = false;
  }

  /// Held at an atom or a bound, where H has no root and no slope.
  bool pinned(Index j) const {
    return outcomes[j] == Bracket::atom || outcomes[j] == Bracket::bound;
  }

  bool any(Bracket::Outcome outcome) const {
    return std::find(outcomes.begin(), outcomes.end(), outcome) != outcomes.end();
  }

  bool any_pinned() const { return any(Bracket::atom) || any(Bracket::bound); }

  /// Whether each free row of the mean is within so many standard errors of zero, and a row with no
  /// noise within a share of its leeway.
  bool is_near_root(double errors, double share) const {
    for (Index j = 0; j < mean.size(); ++j) {
      if (!pinned(j) && !(std::abs(mean[j]) <= errors * error[j] + share * leeway[j])) return false;
    }
    return mean.size() == 1 || inflation > 1 ||
           !(whitened_distance() > errors * std::sqrt(mean.size()));
  }

  /// A factor of the covariance of `mean`, with the identity for pinned and noiseless rows. The
  /// correlations are those of the controlled field, which are close enough.
  Matrix whitener() const {
    const Array spread = covariance.diagonal().array().sqrt();
    const Vector rescale = noisy_part((spread > 0).select(error.array() / spread, 0));
    return regular_factor(rescale.asDiagonal() * covariance * rescale.asDiagonal());
  }

  Vector noisy_part(Vector rows) const {
    for (Index j = 0; j < rows.size(); ++j) {
      if (pinned(j) || error[j] == 0) rows[j] = 0;
    }
    return rows;
  }

  /// Rows that are strongly correlated can each be near zero while the root is far.
  double whitened_distance() const { return solve_lower(whitener(), noisy_part(mean)).norm(); }

  /// The slope, with the identity in the place of pinned coordinates.
  Matrix slope() const {
    Matrix undo;
    invert(displacement, undo);
    return response * undo;
  }

  /// Leaves pinned coordinates out of an inverse slope.
  void mask(Matrix& inverse_slope) const {
    for (Index j = 0; j < theta.size(); ++j) {
      if (pinned(j)) inverse_slope.row(j).setZero(), inverse_slope.col(j).setZero();
    }
  }
};

/// The standard deviations of `inverse` times a vector of this covariance.
inline Vector sandwich(const Matrix& inverse, const Matrix& covariance) {
  return (inverse * covariance).cwiseProduct(inverse).rowwise().sum().cwiseMax(0).cwiseSqrt();
}

/// The box that a search stays in.
struct Limits {
  Vector low;
  Vector high;

  /// Around a ball, the box is exact only for a scalar.
  Limits(const Bounds& bounds, Index size)
      : low(Vector::Constant(size, -infinity)), high(Vector::Constant(size, infinity)) {
    if (std::holds_alternative<Box>(bounds)) {
      project(bounds, low);
      project(bounds, high);
    } else if (const auto* ball = std::get_if<Ball>(&bounds); ball != nullptr && size == 1) {
      low[0] = -ball->radius();
      high[0] = ball->radius();
    }
  }

  bool operator==(const Limits& other) const {
    return low.size() == other.low.size() && low == other.low && high == other.high;
  }

  template <class Point>
  auto clip(const Point& point) const {
    return point.cwiseMax(low).cwiseMin(high);
  }
};

/// Probes for a start of unknown scale.
inline Matrix blind_probes(const Vector& theta) {
  return (theta.array() == 0).select(0.25, theta.cwiseAbs() / 8).matrix().asDiagonal();
}

}  // namespace sacpp
