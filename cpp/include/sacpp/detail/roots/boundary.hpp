#pragma once

#include <algorithm>
#include <cmath>
#include <variant>

#include "sacpp/core/projections.hpp"

// What the solvers ask of `Bounds`, besides the projection.

namespace sacpp::detail {

inline bool is_bounded(const Bounds& bounds) { return !std::holds_alternative<Unbounded>(bounds); }

/// The ball, unless the bounds are a box or theta is a scalar, whose ball is an interval.
inline const Ball* ball_around(const Bounds& bounds, const Vector& theta) {
  return theta.size() > 1 ? std::get_if<Ball>(&bounds) : nullptr;
}

struct EntryRange {
  double low = -infinity;
  double high = infinity;

  double nearest_end(double value) const { return value - low <= high - value ? low : high; }
};

/// The values that entry j may take while the others stay. A box must fit theta.
inline EntryRange entry_range(const Bounds& bounds, const Vector& theta, Index j) {
  if (const auto* box = std::get_if<Box>(&bounds)) {
    const Index place = box->low().size() > 1 ? j : 0;
    return {box->low()[place], box->high()[place]};
  }
  const auto* ball = std::get_if<Ball>(&bounds);
  if (ball == nullptr) return {};
  double share = 1;  // Of the squared radius, that the other entries leave.
  for (Index k = 0; k < theta.size(); ++k) {
    if (k != j) share -= std::pow(theta[k] / ball->radius(), 2);
  }
  double end = ball->radius() * std::sqrt(std::max(share, 0.0));
  if (theta.size() > 1) end = std::max(end, std::abs(theta[j]));  // Against rounding.
  return {-end, end};
}

/// Whether theta is on the boundary, or beyond it.
inline bool is_on_boundary(const Bounds& bounds, const Vector& theta) {
  constexpr double rounding = 1e-12;  // Of the norm of a projected point.
  if (const Ball* ball = ball_around(bounds, theta)) {
    return theta.norm() >= ball->radius() * (1 - rounding);
  }
  for (Index j = 0; is_bounded(bounds) && j < theta.size(); ++j) {
    const EntryRange range = entry_range(bounds, theta, j);
    if (theta[j] <= range.low || theta[j] >= range.high) return true;
  }
  return false;
}

inline Vector projected(const Bounds& bounds, Vector theta) {
  project(bounds, theta);
  return theta;
}

}  // namespace sacpp::detail
