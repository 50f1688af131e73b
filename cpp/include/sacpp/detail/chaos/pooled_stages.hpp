#pragma once

#include <utility>
#include <vector>

#include "sacpp/detail/chaos/entry_fit.hpp"
#include "sacpp/detail/chaos/pooled_solver.hpp"
#include "sacpp/detail/roots/draws.hpp"

namespace sacpp::detail {

/// Solves the draws that the stages keep, afresh, and writes their values. The result depends on
/// those draws alone. The terms and the tails that it finds replace `starts` and `tails`.
inline void solve_pooled(const LearnerSetup& setup, const Shape& shape, const Field& field,
                         const Terms& fixed, std::vector<Stage>& stages,
                         std::vector<WarmStart>& starts, std::vector<Tails>& tails) {
  std::vector<const Stage*> kept;
  for (const Stage& stage : stages) {
    if (stage.keeps_draws) kept.push_back(&stage);
  }
  KeptDraws draws = KeptDraws::of(field, shape, kept);
  if (draws.points() < Stage::least_points) return;
  PooledSolver solver(setup, draws, Ties(stages, shape.stride()).show_no_noise(), fixed);
  const bool solved = solver.values().rows() > 0;
  Index row = 0;
  for (Stage& stage : stages) {
    if (!stage.keeps_draws) continue;
    stage.values.reset(solved ? stage.count() : 0, solved ? shape.theta : 0);
    for (Index k = 0; k < stage.count(); ++k) {
      DesignPoint& point = stage.points[k];
      if (point.taken == 0) continue;
      point.solved = solved ? point.taken : 0;
      point.linear_range = solver.linear_range;
      if (solved) stage.values.copy_row(solver.values(), row++, k);
    }
  }
  starts.assign(solver.terms.size(), {});
  for (Index j = 0; j < length(starts); ++j) starts[j].terms = std::move(solver.terms[j]);
  tails = std::move(solver.tails);
}

/// Evaluates H at the start, on one draw at a row of w.
inline void require_finite_start(const LearnerSetup& setup, const Shape& shape, const Field& field,
                                 const RowMatrix& w, Index row, const double* x) {
  TermValues values(setup.inputs);
  values.move_to(w.middleRows(row, 1));
  const Matrix theta = setup.first_series(shape.theta).at(values);
  Matrix h(1, shape.theta);
  field.evaluate(shape, {{theta.data(), &w(row, 0), x, 1}}, h);
  if (!all_finite(h)) throw_not_finite(theta.data(), shape.theta);
}

/// Whether the draws of a stage have their common root at a jump, as at an atom of their law. It
/// has no slope there, so only repeats at one w can find it.
inline bool has_root_at_jump(const LearnerSetup& setup, const Shape& shape, const Field& field,
                             const Stage& stage) {
  KeptDraws draws = KeptDraws::of(field, shape, {&stage});
  return common_shift(draws, setup.options.start(shape.theta)).search.any_jump();
}

}  // namespace sacpp::detail
