#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/chaos/point_values.hpp"
#include "sacpp/detail/roots/linearization.hpp"

namespace sacpp::detail {

/// Holds or frees each entry whose margin is not clear, as its expected margin says. A free entry
/// may then lie past its bound, so that its mean is right.
inline void follow_expected_margins(const Bounds& box, const LinearField& field,
                                    const Vector& margins, const Matrix& expected, Index row,
                                    LinearRoot& root) {
  Mask held = root.held;
  Vector ends = root.theta;
  for (Index j = 0; j < field.size(); ++j) {
    if (std::abs(margins[j]) < clear_margin && expected(row, j) != 0)
      held[j] = expected(row, j) < 0;
    ends[j] = entry_range(box, root.theta, j).nearest_end(root.theta[j]);
    held[j] = held[j] && std::isfinite(ends[j]);
  }
  if (std::equal(held.begin(), held.end(), root.held.begin())) return;
  LinearRoot decided = solve_free_entries(field, held, ends);
  if (decided.exists) root = std::move(decided);
}

/// Writes an inner sample's Newton value theta - A^-1 mean within a box, with its variance and its
/// response to bounds, to the one row of `out`. `slope` is the A to use, and is empty for a root
/// that is exact already. `expected` has the sample's expected margins in `row`. False if A is
/// singular.
inline bool write_newton_value(const Linearization& model, const Matrix& slope, const Bounds& box,
                               const Matrix& expected, Index row, PointValues& out) {
  const Index size = model.theta.size();
  out.reset(1, size);
  if (slope.size() == 0) {
    out.value(0, 0) = model.theta[0];
    out.margin(0, 0) = is_on_boundary(box, model.theta) ? -clear_margin : clear_margin;
    return true;
  }
  const LinearField field{model.theta, model.field.controlled, slope, model.search.at_jump,
                          model.slope.known ? model.slope.relative_error() : 0};
  LinearRoot root = linear_root(box, field, model.theta);
  if (!root.exists) return false;
  const Vector margins = bound_margins(box, field, root, model.field.covariance);
  if (is_bounded(box)) follow_expected_margins(box, field, margins, expected, row, root);
  const Vector variances = sandwich_variances(root.inverse, model.field.covariance);
  for (Index j = 0; j < size; ++j) {
    double half_step = 0;
    for (Index k = 0; k < size; ++k) {
      half_step += root.inverse(j, k) * model.field.half_difference[k];
      out.sensitivity(0, j) -= root.inverse(j, k) * (slope(k, k) < 0 ? -1 : 1) * root.theta[k];
    }
    out.value(0, j) = root.theta[j];
    out.variance(0, j) = variances[j];
    out.half_variance(0, j) = half_step * half_step;
    out.margin(0, j) = std::clamp(margins[j], -clear_margin, clear_margin);
    out.slope(0, j) = slope(j, j);
  }
  return true;
}

}  // namespace sacpp::detail
