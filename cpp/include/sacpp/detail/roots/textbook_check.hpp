#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "sacpp/detail/roots/local_solver.hpp"
#include "sacpp/detail/roots/recursion.hpp"
#include "sacpp/roots/root.hpp"

// The errors of a Robbins-Monro run on independent draws, and whether it reached the root. Both
// come from solving its last draws for their own root, which also shows the slope.

namespace sacpp::detail {

/// Two values that are more standard errors apart than this are taken to differ.
inline constexpr double significant_gap = 4;

/// What the run knows of itself.
struct TextbookRun {
  const RootOptions& options;
  const RobbinsMonro& solver;
  double draws;
  /// The mean of H along the run, if the iterates were still meeting the bounds in its second half.
  std::optional<Vector> mean_field;
};

/// The errors of averaged iterates, by batch means.
inline void take_batch_errors(const RobbinsMonro& solver, Root& root) {
  if (solver.average().empty()) return;
  const StandardErrors errors = solver.average().std_error();
  root.std_error = errors.values;
  root.dof = errors.dof;
}

/// The standard deviations of the last iterate. With gain g and a batch's covariance C, the
/// linearised recursion has the stationary variance V = D V D' + g^2 C, where D = 1 - g A. The sum
/// of that series doubles its terms each round. Entries that stay on jumps or bounds are left out.
inline Vector last_iterate_errors(const TextbookRun& run, const Linearization& model,
                                  const Vector& margins, double rows) {
  constexpr double most_memory = 0.7;  // Of the start, after 4 t steps. More is not stationary.
  const PowerStep schedule = run.options.step.value_or(PowerStep());
  const auto t = static_cast<double>(run.solver.steps());
  const double gain = schedule(t);
  const Index size = model.theta.size();
  Matrix variance = model.field.covariance;
  variance *= gain * gain * rows / static_cast<double>(run.options.batch(run.solver.steps()));
  Matrix decay = model.slope.matrix;
  decay *= -gain;
  const auto stays = [&](Index j) {
    return model.search.at_jump[j] || (model.newton.held[j] && margins[j] < -clear_margin);
  };
  for (Index j = 0; j < size; ++j) {
    // The variance shrinks as t^-(the two exponents), and so lags behind its stationary value.
    decay(j, j) += 1 + (schedule.exponent() + run.options.batch.exponent()) / (2 * t);
    if (model.newton.ridge.size() > 0) decay(j, j) -= gain * model.newton.ridge[j];
  }
  for (Index j = 0; j < size; ++j) {
    for (Index k = 0; stays(j) && k < size; ++k) decay(j, k) = decay(k, j) = 0;
  }
  for (double span = 1; span < 4 * t; span *= 2) {
    const Matrix later = sandwich(decay, variance);
    kernel.add_scaled(1, later.data(), variance.data(), variance.size());
    decay = product(decay, decay);
  }
  Vector errors(size);
  for (Index j = 0; j < size; ++j) {
    if (!(std::abs(decay(j, j)) < most_memory)) return Vector::Constant(size, infinity);
    errors[j] = std::sqrt(variance(j, j));
  }
  return errors;
}

/// The sandwich is more precise than batch means, but knows nothing of a slow start, jumps or
/// quasi-random draws.
inline void take_averaged_errors(const TextbookRun& run, const Linearization& model,
                                 const Vector& by_sandwich, Root& root) {
  // Eight batch means pass the true error by this factor in one run of 200.
  constexpr double most_excess = 1.7;
  const double dof = root.dof;
  root.std_error = by_sandwich;
  take_batch_errors(run.solver, root);
  if (run.options.noise > 0 || model.search.any_jump()) return;
  for (Index j = 0; j < by_sandwich.size(); ++j) {
    if (root.std_error[j] > most_excess * by_sandwich[j]) return;
  }
  root.std_error = by_sandwich;
  root.dof = dof;
}

/// Sets the errors of `root`, whose estimate is the run's, and says whether it converged.
inline void check_textbook_run(const TextbookRun& run, StoredSample& last, Root& root) {
  constexpr double rounding = 1e-7;  // Of a root with no noise, as a share of it.
  const Bounds& bounds = run.options.bounds;
  LocalSolver solver(bounds, 1);
  // One slope must serve, so its steps are wide: they have less noise, and more bias if H curves.
  constexpr double step_width = 3;
  solver.settings = {step_width, Differentiator::tight_slack};
  Linearization& model = solver.models[0];
  model.restart(projected(bounds, root.estimate), default_steps(root.estimate));
  solver.centre(last, {0});
  if (model.field.is_finite()) solver.solve(last, {0});
  if (model.search.failed || !model.slope.known) {
    return root.give_up("the last draws have no root near the estimate");
  }
  const auto rows = static_cast<double>(last.rows(0));
  const LinearField field = model.through(model.theta, model.field.controlled);
  LinearRoot own = linear_root(bounds, field, model.theta);
  if (!own.exists) own = model.newton;
  const Vector own_errors = root_errors(bounds, field, own, model.field.covariance);
  bool held = own.is_held();
  Vector bias = Vector::Zero(field.size());
  root.dof = std::max(model.slope.effective_size / 2, 1.0);  // See `PooledRoot::errors`.
  if (run.options.method == Method::sgd) {
    const Vector margins = bound_margins(bounds, field, own, model.field.covariance);
    root.std_error = last_iterate_errors(run, model, margins, rows);
  } else {
    Vector whole_run = own_errors;
    whole_run *= std::sqrt(rows / run.draws);
    take_averaged_errors(run, model, whole_run, root);
    if (run.mean_field) {
      // Projected iterates stay on one side of a bound, which biases their mean. The linear field
      // through the run's mean H shows by how much.
      const LinearRoot fair =
          linear_root(bounds, model.through(root.estimate, *run.mean_field), own.theta);
      for (Index j = 0; fair.exists && j < bias.size(); ++j)
        bias[j] = root.estimate[j] - fair.theta[j];
      if (fair.exists) held = fair.is_held();
    }
  }
  root.converged = true;
  for (Index j = 0; j < field.size(); ++j) {
    const bool has_none = std::isnan(own_errors[j]);
    const double error =
        std::hypot(has_none && std::isnan(root.std_error[j]) ? 0 : root.std_error[j], bias[j]);
    const double allowed = significant_gap * std::hypot(error, has_none ? 0 : own_errors[j]) +
                           rounding * std::abs(own.theta[j]);
    const bool on_its_bound = has_none && run.mean_field;
    root.converged = root.converged && std::isfinite(allowed) &&
                     (on_its_bound || std::abs(root.estimate[j] - own.theta[j]) <= allowed);
    root.std_error[j] = has_none && held ? undefined : error;
  }
  if (!root.converged) {
    root.give_up("the recursion has not reached the root: change step, or use method=\"newton\"");
  } else if (held) {
    root.mark_at_bound();
  }
}

}  // namespace sacpp::detail
