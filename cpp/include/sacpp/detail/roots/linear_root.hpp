#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/linalg/square.hpp"
#include "sacpp/detail/roots/boundary.hpp"
#include "sacpp/detail/roots/bracket.hpp"

// The root of a linear field h(t) = mean + A (t - theta) within bounds: the Newton step of every
// solver here. Each row has the sign s_j that makes it grow with its own entry. If the free root is
// outside the bounds, the root solves the variational inequality:
//
//   box    h_j(t) = 0 for the free entries; an entry is held at its lower bound while s_j h_j >= 0,
//          and at its upper bound while s_j h_j <= 0;
//   ball   h(t) + lambda S t = 0 and |t| = radius, with lambda >= 0 and S = diag(s).

namespace sacpp::detail {

struct LinearField {
  const Vector& theta;
  const Vector& mean;
  const Matrix& slope;     ///< A.
  const Mask& at_jump;     ///< Entries that stay where they are, and whose rows are left out.
  double slope_error = 0;  ///< The relative standard error of A's entries.

  Index size() const { return theta.size(); }

  Vector at(const Vector& t) const {
    Vector value = mean;
    for (Index k = 0; k < size(); ++k) {
      if (t[k] != theta[k]) kernel.add_scaled(t[k] - theta[k], &slope(0, k), value.data(), size());
    }
    return value;
  }
};

struct LinearRoot {
  bool exists = false;  ///< False if the slope of the free entries is singular.
  Vector theta;
  Matrix inverse;  ///< -d theta / d mean. It is A^-1 if nothing is held.
  Mask held;       ///< The entries that a box holds.
  Vector ridge;    ///< The diagonal of lambda S if a ball holds the root, and otherwise empty.

  bool is_held() const {
    return ridge.size() > 0 || std::count(held.begin(), held.end(), true) > 0;
  }
};

/// Solves h(t) + ridge * t = 0 for the free entries, with the `held` ones as they are in `t`.
inline LinearRoot solve_free_entries(const LinearField& field, const Mask& held, const Vector& t,
                                     const Vector& ridge = {}) {
  const Index size = field.size();
  const auto is_fixed = [&](Index j) { return held[j] || field.at_jump[j]; };
  LinearRoot root{false, field.theta, {}, held, ridge};
  Matrix reduced = field.slope;
  for (Index j = 0; j < size; ++j) {
    if (ridge.size() > 0) reduced(j, j) += ridge[j];
    if (held[j]) root.theta[j] = t[j];
    for (Index k = 0; is_fixed(j) && k < size; ++k) reduced(j, k) = reduced(k, j) = j == k ? 1 : 0;
  }
  if (!invert(std::move(reduced), root.inverse)) return root;
  Vector residual = field.at(root.theta);
  for (Index j = 0; j < size; ++j) {
    if (ridge.size() > 0) residual[j] += ridge[j] * root.theta[j];
    if (is_fixed(j)) root.inverse(j, j) = 0;
  }
  for (Index k = 0; k < size; ++k) {
    kernel.add_scaled(-residual[k], &root.inverse(0, k), root.theta.data(), size);
  }
  root.exists = true;
  return root;
}

/// The root with no bounds.
inline LinearRoot free_root(const LinearField& field, const Vector& ridge = {}) {
  return solve_free_entries(field, Mask::Constant(field.size(), false), field.theta, ridge);
}

/// s_j of a held entry. It is the sign of the slope of row j along entry j while the free entries
/// keep to their roots: A_jj - A_jF A_FF^-1 A_Fj. Where that difference is lost in the slope's
/// noise, it is the sign of A_jj, and a flat row is taken to grow. `through_free` is A inverse.
inline double row_sign(const LinearField& field, const Matrix& through_free, Index j) {
  constexpr double significant = 3;  // Standard errors.
  constexpr double rounding = 1e-6;  // Of finite differences.
  const double own = field.slope(j, j);
  double indirect = 0;
  for (Index k = 0; k < field.size(); ++k) indirect += through_free(j, k) * field.slope(k, j);
  const double noise =
      (significant * field.slope_error + rounding) * (std::abs(own) + std::abs(indirect));
  return (own == 0 || std::abs(own - indirect) > noise ? own - indirect : own) < 0 ? -1 : 1;
}

/// Principal pivoting, from a set of held entries: free entries that leave the box are held, and
/// held ones that the field would move inwards are released. The first `block_rounds` rounds swap
/// all such entries. Later ones swap only the first, which ends for any P-matrix (Murty's rule).
/// Lest another matrix cycle, the last rounds release nothing.
inline LinearRoot pivot(const Bounds& bounds, const LinearField& field, Mask held, Vector t,
                        Index block_rounds) {
  constexpr double rounding = 1e-13;  // An entry may pass its bound by this share of its size.
  const Index last_release = 10 + 3 * field.size();
  for (Index round = 0;; ++round) {
    LinearRoot root = solve_free_entries(field, held, t);
    if (!root.exists) return root;
    t = root.theta;
    const Vector residual = root.is_held() ? field.at(t) : Vector();
    const Matrix through_free = root.is_held() ? product(field.slope, root.inverse) : Matrix();
    bool swapped = false;
    for (Index j = 0; j < field.size() && (!swapped || round < block_rounds); ++j) {
      if (field.at_jump[j]) continue;
      const EntryRange range = entry_range(bounds, t, j);
      if (held[j]) {
        const double move = -row_sign(field, through_free, j) * residual[j];
        const bool inwards = move > 0 ? t[j] < range.high : move < 0 && t[j] > range.low;
        if (!inwards || round > last_release) continue;
      } else {
        const double inside = std::clamp(t[j], range.low, range.high);
        if (!(std::abs(t[j] - inside) > rounding * std::abs(t[j]))) continue;
        t[j] = inside;
      }
      held[j] = !held[j];
      swapped = true;
    }
    if (!swapped) return root;
  }
}

inline LinearRoot root_in_box(const Bounds& bounds, const LinearField& field, const Vector& guess) {
  constexpr Index block_rounds = 6;  // Block pivoting nearly always ends in fewer.
  Mask held = field.at_jump;
  for (Index j = 0; j < field.size(); ++j) {
    const EntryRange range = entry_range(bounds, guess, j);
    held[j] = !field.at_jump[j] && (guess[j] == range.low || guess[j] == range.high);
  }
  LinearRoot root = pivot(bounds, field, held, guess, block_rounds);
  // Holding many entries at once can leave a Lagrange multiplier with no equation.
  if (!root.exists) root = pivot(bounds, field, Mask::Constant(field.size(), false), guess, 0);
  return root;
}

/// lambda solves 1 / |t(lambda)| = 1 / radius, which is nearly linear in it.
inline LinearRoot root_in_ball(double radius, const LinearField& field) {
  LinearRoot root = free_root(field);
  if (root.exists && root.theta.norm() <= radius) return root;
  const Index size = field.size();
  double trace = 0;
  for (Index j = 0; j < size; ++j) trace += field.at_jump[j] ? 0 : field.slope(j, j);
  Vector ridge(size);
  const auto gap_at = [&](double lambda) {
    for (Index j = 0; j < size; ++j) {
      ridge[j] = (field.slope(j, j) != 0 ? field.slope(j, j) : trace) < 0 ? -lambda : lambda;
    }
    root = free_root(field, ridge);
    return SampleMean{root.exists ? radius / root.theta.norm() - 1 : -1};
  };
  // If S A is monotone, |t| <= |h(0)| / lambda.
  const double enough = field.at(Vector::Zero(size)).norm() / radius;
  Bracket bracket(enough, gap_at(enough), enough / 2, {0});
  while (!bracket.done()) bracket.tell(gap_at(bracket.next()));
  constexpr double tolerance = 1e-6;  // On |t| / radius, which the projection then makes exact.
  if (!(std::abs(gap_at(bracket.answer()).mean) < tolerance && bracket.answer() > 0)) return {};
  // With M = A + lambda S, a change of the mean moves lambda too, so that t stays on the sphere:
  // inverse = M^-1 - (M^-1 S t) (t' M^-1) / (t' M^-1 S t).
  for (Index j = 0; j < size; ++j) ridge[j] *= root.theta[j];
  const Vector along = times(root.inverse, ridge);
  const double scale = kernel.dot(root.theta.data(), along.data(), size);
  for (Index k = 0; k < size; ++k) {
    double* column = &root.inverse(0, k);
    const double radial = kernel.dot(root.theta.data(), column, size);
    kernel.add_scaled(-radial / scale, along.data(), column, size);
  }
  return root;
}

/// `guess` is within the bounds. The entries that it has on them are the first to be tried as held.
inline LinearRoot linear_root(const Bounds& bounds, const LinearField& field, const Vector& guess) {
  if (!is_bounded(bounds)) return free_root(field);
  const Ball* ball = ball_around(bounds, field.theta);
  LinearRoot root =
      ball != nullptr ? root_in_ball(ball->radius(), field) : root_in_box(bounds, field, guess);
  if (root.exists) project(bounds, root.theta);
  return root;
}

}  // namespace sacpp::detail
