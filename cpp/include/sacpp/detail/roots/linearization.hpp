#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/roots/root_errors.hpp"

namespace sacpp::detail {

/// The mean of H over one group's draws, at one theta. `Differentiator::centre` writes it.
struct FieldMean {
  Vector mean;
  Vector std_error;  ///< Of `mean`. It allows for a chain's dependence, not for quasi-random draws.
  Vector controlled;       ///< The mean after the control variates.
  Matrix covariance;       ///< Of `controlled`.
  Vector half_difference;  ///< The first half's controlled mean less the whole group's.
  SampleMean first_row;    ///< In full, for a search to start from.
  double inflation = 1;    ///< The variance over that of independent draws.

  bool is_finite() const { return kernel.are_finite(mean.data(), mean.size()); }
  Index noiseless_rows() const { return std::count(std_error.begin(), std_error.end(), 0.0); }
};

/// The Jacobian of that mean. `Differentiator::differentiate` writes it.
struct FieldSlope {
  /// The effective size of differences that have no noise to speak of.
  static constexpr double most_size = 1e6;

  bool known = false;
  Matrix matrix;         ///< The identity stands in the rows and columns of entries at jumps.
  Matrix to_steps;       ///< Turns a change of theta into multiples of the differences' steps.
  Vector column_sizes;   ///< Each column's effective sample size: 1 / its squared relative error.
  Vector tolerance;      ///< For a row with no noise, a change over which it is known to be linear.
  double curvature = 0;  ///< The second derivative of a scalar field.
  double second_difference = 0;  ///< Over the first difference: the most over the steps.
  bool nonlinear = false;        ///< The mean is far from linear over some step.
  // The least over the columns that matter, which those of clearly held entries do not.
  double effective_size = 0;
  /// Over how many standard errors the mean is linear. For an indicator it is about sqrt(events).
  double linear_range = infinity;

  /// Whether each row is known to depend on its own entry alone.
  bool is_diagonal() const {
    return known && std::count(matrix.data(), matrix.data() + matrix.size(), 0.0) ==
                        matrix.size() - matrix.rows();
  }
  double least_column_size() const {
    return *std::min_element(column_sizes.begin(), column_sizes.end());
  }
  double relative_error() const { return 1 / std::sqrt(std::max(least_column_size(), 1.0)); }
};

/// What the search for a group's own root found. `LocalSolver` writes it.
struct RootSearch {
  bool made = false;  ///< theta was moved to that root.
  bool failed = false;
  double nearest = infinity;  ///< If so, the least |mean| that it met, in standard errors.
  Mask at_jump;  ///< The mean jumps over zero along these entries, so it has no slope there.
  double jump_range = infinity;   ///< sqrt(draws in the tail), the least over those entries.
  double jump_margin = infinity;  ///< The least `Bracket::jump_margin` of them.

  bool any_jump() const { return std::count(at_jump.begin(), at_jump.end(), true) > 0; }
};

/// The mean field of one group of draws, to first order around theta.
struct Linearization {
  Vector theta;
  Matrix steps;  ///< Differences are taken between theta - step and theta + step; one a column.
  FieldMean field;
  FieldSlope slope;
  LinearRoot newton;  ///< The root of the linear field, if the slope is known.
  RootSearch search;

  /// Forgets all that was measured.
  void restart(const Vector& point, const Matrix& first_steps) {
    theta = point;
    steps = first_steps;
    slope.known = slope.nonlinear = search.made = search.failed = false;
    slope.linear_range = search.jump_range = search.jump_margin = search.nearest = infinity;
    slope.tolerance.setZero(theta.size());
    search.at_jump.setConstant(theta.size(), false);
  }

  /// The linear field through a value at a point, with this slope.
  LinearField through(const Vector& point, const Vector& value) const {
    return {point, value, slope.matrix, search.at_jump, slope.relative_error()};
  }

  /// Whether each equation holds within so many standard errors, and one with no noise within a
  /// share of its tolerance. Bounds that theta is on take up their part of the mean.
  bool is_near_root(const Bounds& bounds, double errors, double share) const {
    const bool held = slope.known && newton.is_held() && is_on_boundary(bounds, theta);
    Vector residual = field.mean;
    Mask left_out = search.at_jump;
    for (Index j = 0; j < theta.size(); ++j) {
      if (held && newton.ridge.size() > 0) residual[j] += newton.ridge[j] * theta[j];
      left_out[j] = left_out[j] || (held && newton.held[j] && newton.theta[j] == theta[j]);
      // On a sphere, a row with no noise takes that of the others through lambda.
      const bool shared = held && newton.ridge.size() > 0 && field.std_error[j] == 0;
      const double error = shared ? field.std_error.norm() : field.std_error[j];
      const double allowed = errors * error + share * slope.tolerance[j] +
                             (shared ? share * sphere_tolerance * field.mean.norm() : 0);
      if (!left_out[j] && !(std::abs(residual[j]) <= allowed)) return false;
    }
    if (theta.size() == 1 || field.inflation > 1 || slope.is_diagonal()) return true;
    // Rows that are strongly correlated can each be near zero while the root is far.
    const double distance = noise_factor(left_out).solve_lower(residual).norm();
    return !(distance > errors * std::sqrt(static_cast<double>(theta.size())));
  }

  /// Of `field.mean`. The correlations are those of the controlled field, which are close enough.
  Matrix plain_covariance() const {
    const Index size = theta.size();
    Vector scale(size);
    for (Index j = 0; j < size; ++j) {
      const double variance = field.covariance(j, j);
      scale[j] = variance > 0 ? field.std_error[j] / std::sqrt(variance) : 0;
    }
    Matrix covariance(size, size);
    for (Index k = 0; k < size; ++k) {
      for (Index j = 0; j < size; ++j)
        covariance(j, k) = scale[j] * field.covariance(j, k) * scale[k];
      covariance(k, k) = std::pow(field.std_error[k], 2);
    }
    return covariance;
  }

  /// A factor of that, without the rows left out or free of noise.
  Cholesky noise_factor(Mask left_out) const {
    constexpr double ridge = 1e-11;  // Keeps rows that share all their noise in the factor.
    Matrix covariance = plain_covariance();
    for (Index j = 0; j < theta.size(); ++j) {
      left_out[j] = left_out[j] || field.std_error[j] == 0;
      covariance(j, j) *= 1 + ridge;
    }
    return Cholesky(covariance, left_out);
  }

 private:
  /// The tolerance of a row with no noise on a sphere, as a share of the mean that the ball holds.
  static constexpr double sphere_tolerance = 1e-6;
};

/// Steps for a start of unknown scale: an eighth of each entry, or 1/4 from 0. Searches correct
/// them.
inline Matrix default_steps(const Vector& theta) {
  Matrix steps = Matrix::Zero(theta.size(), theta.size());
  for (Index j = 0; j < theta.size(); ++j)
    steps(j, j) = theta[j] == 0 ? 0.25 : std::abs(theta[j]) / 8;
  return steps;
}

}  // namespace sacpp::detail
