#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/roots/newton_root.hpp"
#include "sacpp/detail/solvers/robbins_monro.hpp"

// The errors of a Robbins-Monro run on a simulator. The default method follows the same draws as a
// reference, and the recursion's distance from that is part of its error.

namespace sacpp::detail {

/// Two values that are more standard errors apart than this are taken to differ.
inline constexpr double significant_gap = 4;

/// The standard deviations of the last iterate. With gain g and a batch's covariance C, the
/// linearised recursion has the stationary variance V = D V D' + g^2 C, where D = 1 - g A. The sum
/// of that series doubles its terms each round. Entries that stay on jumps or bounds are left out.
inline Matrix last_iterate_covariance(const RootOptions& options, Count steps,
                                      const NewtonRoot& reference) {
  constexpr double most_memory = 0.7;  // Of the start, after 4 t steps. More is not stationary.
  const PooledRoot& pool = reference.pool();
  const PowerStep schedule = options.step.value_or(PowerStep());
  const auto t = static_cast<double>(steps);
  const double gain = schedule(t);
  const Vector margins = pool.margins();
  const Index size = margins.size();
  Matrix variance = reference.draw_covariance();
  variance *= gain * gain / static_cast<double>(options.batch(steps));
  Matrix decay = pool.field().slope;
  decay *= -gain;
  for (Index j = 0; j < size; ++j) {
    // The variance shrinks as t^-(the two exponents), and so lags behind its stationary value.
    decay(j, j) += 1 + (schedule.exponent() + options.batch.exponent()) / (2 * t);
    if (pool.root().ridge.size() > 0) decay(j, j) -= gain * pool.root().ridge[j];
  }
  for (Index j = 0; j < size; ++j) {
    const bool stays =
        pool.field().at_jump[j] || (pool.root().held[j] && margins[j] < -clear_margin);
    for (Index k = 0; stays && k < size; ++k) decay(j, k) = decay(k, j) = 0;
  }
  for (double span = 1; span < 4 * t; span *= 2) {
    const Matrix later = sandwich(decay, variance);
    kernel.add_scaled(1, later.data(), variance.data(), variance.size());
    decay = product(decay, decay);
  }
  for (Index j = 0; j < size; ++j) {
    if (!(std::abs(decay(j, j)) < most_memory)) variance(j, j) = infinity;
  }
  return variance;
}

/// Makes `root`, the reference's result, that of the recursion. Each error becomes the root mean
/// square sqrt(error^2 + gap^2), whose 95% interval reaches 1.69 errors past the reference. The
/// recursion has arrived if its own noise explains the gap, or if it is one that bounds project.
inline void take_recursion(const RootOptions& options, const RobbinsMonro& solver,
                           const NewtonRoot& reference, bool meets_bounds, Root& root) {
  constexpr double rounding = 1e-7;  // Of a root with no noise, as a share of it.
  const Vector gaps = std::exchange(root.estimate, solver.estimate()) - solver.estimate();
  if (std::count(root.std_error.begin(), root.std_error.end(), infinity) == gaps.size()) return;
  const bool averaged = options.method == Method::averaged;
  const Matrix covariance =
      averaged ? Matrix() : last_iterate_covariance(options, solver.steps(), reference);
  const Vector batch_errors = averaged ? solver.average().std_error().values : Vector();
  if (!averaged) root.take_correlation(covariance);
  bool arrived = true;
  for (Index j = 0; j < gaps.size(); ++j) {
    if (root.std_error[j] == infinity) continue;
    const double own = averaged ? batch_errors[j] : std::sqrt(covariance(j, j));
    const bool held = std::isnan(root.std_error[j]);
    const double allowed = significant_gap * std::hypot(own, held ? 0 : root.std_error[j]) +
                           rounding * std::abs(root.estimate[j]);
    arrived = arrived && std::isfinite(allowed) &&
              (std::abs(gaps[j]) <= allowed || (meets_bounds && (averaged || held)));
    for (Vector* side : {&root.below, &root.above}) {
      if (!held) (*side)[j] = std::max(std::hypot((*side)[j], gaps[j]), averaged ? 0 : own);
    }
  }
  root.take_longer_sides();
  if (arrived) return;
  if (!root.converged && !root.at_bound) return root.give_up(root.note);
  root.give_up_on_steps("the recursion has not reached the root");
}

}  // namespace sacpp::detail
