#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/bounds_fit.hpp"
#include "sacpp/detail/chaos/diagnosis.hpp"
#include "sacpp/detail/chaos/newton_value.hpp"
#include "sacpp/detail/chaos/pieces.hpp"
#include "sacpp/detail/roots/draws.hpp"
#include "sacpp/detail/roots/local_solver.hpp"
#include "sacpp/detail/stats/mixing.hpp"

namespace sacpp::detail {

/// A solver for the learner's inner samples. A ball bounds the coefficients, and not their roots.
inline LocalSolver inner_local_solver(const LearnerSetup& setup, Index groups) {
  LocalSolver solver(setup.box(), groups);
  solver.noiseless_needs_slope = setup.ball() != nullptr;
  return solver;
}

/// Turns inner samples at a stage's points into Newton values from the forecast. Group g of the
/// sample is at point `points[g]`.
class InnerSolver {
 public:
  InnerSolver(const LearnerSetup& setup, CommonSample& sample, const Indices& points, Stage& stage)
      : setup_(setup),
        sample_(sample),
        points_(points),
        stage_(stage),
        forecast_(stage.forecast),
        solver_(inner_local_solver(setup, length(points))) {
    constexpr double chain_step_width = 3;  // Wide, since a chain's copies may drift apart.
    if (sample.is_serial()) solver_.settings.width = chain_step_width;
    if (entries() == 1 && !is_quasi_random()) solver_.tolerance = LocalSolver::near_enough;
    if (are_paths()) solver_.chain_tolerance = LocalSolver::near_enough;
    solver_.settings.halves = sample.is_serial() || is_quasi_random();
  }

  /// The stage changes only once every call of the field has succeeded. So do `tails`, if given,
  /// which has one for each entry of theta.
  void run(Tails* tails = nullptr) {
    const Indices groups = first_indices(length(points_));
    const bool fitted = forecast_.samples_seen > 0;
    for (const Index g : groups) start(g);
    solver_.centre(sample_, groups);
    // A forecast may stray outside the field's domain, where theta0 does not.
    const auto is_outside = [&](Index g) { return !model(g).field.is_finite(); };
    const Indices outside = those(groups, is_outside);
    const Vector strayed = outside.empty() ? Vector() : model(outside[0]).theta;
    if (fitted) restart_at_theta0(outside);
    if (!those(outside, is_outside).empty()) throw_not_finite(strayed.data(), strayed.size());
    const bool reliable = forecast_.is_reliable && !are_paths();
    const Indices trusted = those(groups, [&](Index g) {
      return reliable && !std::binary_search(outside.begin(), outside.end(), g);
    });
    solver_.settle(sample_, trusted,
                   those(trusted, [&](Index g) { return wants_slope(points_[g]); }));
    solver_.solve(sample_, reliable ? outside : groups);
    // A forecast may also lie across a pole from the root.
    const Indices failed = those(groups, [&](Index g) { return fitted && model(g).search.failed; });
    restart_at_theta0(failed);
    solver_.solve(sample_, failed);
    prefer_steps(those(trusted, [&](Index g) { return has_left_forecast(g); }));
    if (tails != nullptr) add_to(tails, groups);
    if (stage_.values.rows() == 0) stage_.values.reset(stage_.count(), entries());
    for (const Index g : groups) record(g);
  }

 private:
  Index entries() const { return sample_.shape().theta; }
  bool is_quasi_random() const { return setup_.options.noise > 0; }

  /// A chain visits a tail in a few long excursions, and its slope is large just when they are.
  /// That biases a Newton step far more than the chain's own root, which a stored path gives for
  /// free.
  bool are_paths() const { return sample_.is_serial() && sample_.draws(0) != nullptr; }

  Linearization& model(Index g) { return solver_.models[g]; }

  void start(Index g) {
    const Index k = points_[g];
    Vector theta(entries());
    for (Index j = 0; j < entries(); ++j) theta[j] = forecast_.theta(k, j);
    project(solver_.bounds(), theta);
    Matrix steps = default_steps(theta);
    const double errors =
        solver_.settings.width / std::sqrt(static_cast<double>(stage_.points[k].sample_size));
    for (Index j = 0; j < entries(); ++j) {
      if (errors * forecast_.deviation(k, j) > 0) steps(j, j) = errors * forecast_.deviation(k, j);
    }
    model(g).restart(theta, steps);
  }

  /// Where the forecast has a scalar slope within 10%, a few of many points keep it up to date: a
  /// fifth, or a third with chains, whose slopes are noisier. Quasi-random draws give a better one
  /// of their own.
  bool wants_slope(Index k) const {
    constexpr double known = 0.1 * 0.1;
    constexpr Index many = 48;
    if (entries() > 1 || is_quasi_random() || !(forecast_.log_slope_variance[0] < known) ||
        stage_.count() < many) {
      return true;
    }
    // One point in so many then measures it. More saves evaluations, and corrects the model later.
    constexpr int among_draws = 5;
    constexpr int among_chains = 3;
    return k == 0 || scramble(k) % (sample_.is_serial() ? among_chains : among_draws) == 0;
  }

  void restart_at_theta0(const Indices& groups) {
    if (groups.empty()) return;
    const Matrix coefficients = setup_.first_series(entries()).coefficients;
    Vector theta(entries());
    for (Index j = 0; j < entries(); ++j) theta[j] = coefficients(0, j);
    project(solver_.bounds(), theta);
    for (const Index g : groups) model(g).restart(theta, default_steps(theta));
    solver_.centre(sample_, groups);
  }

  /// Whether a group has no root, or went to one that has the bias of its noise.
  bool has_left_forecast(Index g) {
    const RootSearch& search = model(g).search;
    return search.failed || (search.made && !search.any_jump() && !is_quasi_random() &&
                             forecast_.deviation(points_[g], 0) > 0);
  }

  /// A sample that holds few events understates its noise, and so rejects a good forecast. To take
  /// its own root then, or to leave it out if it has none, would bias the fit. So the Newton step
  /// from the forecast serves wherever the noise that the forecast expects allows its length.
  void prefer_steps(const Indices& groups) {
    if (groups.empty()) return;
    std::vector<Linearization> searched(groups.size());
    for (Index k = 0; k < length(groups); ++k) {
      searched[k] = model(groups[k]);
      start(groups[k]);
    }
    solver_.centre(sample_, groups);
    solver_.differentiate(sample_, groups);
    for (Index k = 0; k < length(groups); ++k) {
      const Index g = groups[k];
      Linearization& own = model(g);
      const double longest =
          LocalSolver::plausible / std::sqrt(static_cast<double>(sample_.rows(g)));
      bool plausible = own.slope.known;
      for (Index j = 0; j < entries() && plausible; ++j) {
        plausible = std::abs(own.newton.theta[j] - own.theta[j]) <=
                    longest * forecast_.deviation(points_[g], j);
      }
      own.slope.linear_range = searched[k].search.failed ? 0 : searched[k].slope.linear_range;
      if (!plausible) own = std::move(searched[k]);
    }
  }

  /// Adds the draws of each row of H, in the deviations that the forecast expects. A row with only
  /// two values, as an indicator has, reaches Bhatia and Davis's bound on its variance.
  void add_to(Tails* tails, Indices groups) {
    groups = those(groups, [&](Index g) {
      const SampleMean& row = model(g).field.first_row;
      const double variance = std::pow(row.std_error, 2) * static_cast<double>(sample_.rows(g));
      return !model(g).search.failed &&
             (entries() > 1 || variance < (row.most - row.mean) * (row.mean - row.least));
    });
    if (groups.empty()) return;
    Matrix theta(entries(), length(groups));
    for (Index k = 0; k < theta.cols(); ++k) set_column(theta, k, model(groups[k]).theta.data());
    Matrix h;
    sample_.evaluate(groups, theta, false, h);
    for (Index j = 0; j < entries(); ++j) {
      const double least =
          least_tail_unit(column_of(forecast_.slope, j), column_of(forecast_.deviation, j));
      for (Index k = 0, first = 0; k < theta.cols(); first += sample_.rows(groups[k++])) {
        const Matrix slope = slope_for(groups[k]);
        double unit =
            slope.size() > 0 ? slope(j, j) * forecast_.deviation(points_[groups[k]], j) : 0;
        if (!std::isnormal(unit)) continue;
        unit = std::copysign(std::max(std::abs(unit), least), unit);
        for (Index i = 0; i < sample_.rows(groups[k]); ++i) h(first + i, j) /= -unit;
        add_excesses(&h(first, j), sample_.rows(groups[k]), tails[j]);
      }
    }
  }

  void record(Index g) {
    const Index k = points_[g];
    Linearization& own = model(g);
    DesignPoint& point = stage_.points[k];
    if (own.slope.known && entries() == 1) correct_for_curvature(own);
    if (own.search.failed ||
        !write_newton_value(own, slope_for(g), solver_.bounds(), forecast_.margin, k, found_)) {
      point.linear_range = 0;
      return;
    }
    if (own.slope.known || own.search.made) point.linear_range = own.slope.linear_range;
    if (sample_.is_serial())
      point.linear_range =
          std::min(point.linear_range < 0 ? infinity : point.linear_range, mixing_range(g));
    point.jump_margin = own.search.any_jump() ? own.search.jump_margin : -1;
    stage_.values.average_in(found_, k, 1 / static_cast<double>(++point.solved));
    for (Index j = 0; own.slope.known && j < entries(); ++j) {
      stage_.values.slope(k, j) = own.slope.matrix(j, j);
      stage_.values.slope_size(k, j) = usable_size(g, j);
    }
  }

  /// A chain has mixed once it is worth `least_effective_batches` independent draws, of H and of
  /// its own states. This is that length as a linear range, which also grows as the root of the
  /// steps.
  double mixing_range(Index g) {
    const Index steps = sample_.rows(g);
    double draws = static_cast<double>(steps) / model(g).field.inflation;
    const double* path = sample_.draws(g);
    Vector states(steps);
    for (Index j = 0; path != nullptr && j < sample_.shape().x; ++j) {
      for (Index t = 0; t < steps; ++t) states[t] = path[t * sample_.shape().x + j];
      const double ratio =
          sample_mean(states.data(), steps).std_error / serial_mean(states.data(), steps).std_error;
      if (ratio < 1) draws = std::min(draws, static_cast<double>(steps) * ratio * ratio);
    }
    return Stage::least_range * std::sqrt(draws / least_effective_batches);
  }

  /// The effective size of a diagonal entry of a measured slope, or 0 if it tells nothing of
  /// others.
  double usable_size(Index g, Index j) {
    const Linearization& own = model(g);
    const bool usable = sample_.rows(g) > 1 && !own.search.at_jump[j] && !own.newton.held[j] &&
                        own.slope.matrix(j, j) != 0;
    return usable ? own.slope.column_sizes[j] : 0;
  }

  /// The slope of a group's Newton step. The noise in its own would bias the step, so each row is
  /// drawn towards the forecast by inverse variances, unless the two differ by over 3 standard
  /// errors.
  Matrix slope_for(Index g) {
    constexpr double most_squared_gap = 10;
    const Index k = points_[g];
    const Linearization& own = model(g);
    if (!own.slope.known)
      return own.search.made ? Matrix() : Matrix::Constant(1, 1, forecast_.slope(k, 0));
    Matrix slope = own.slope.matrix;
    for (Index j = 0; !is_quasi_random() && j < entries(); ++j) {
      const double ratio = forecast_.slope(k, j) / slope(j, j);
      const double variance = forecast_.log_slope_variance[j] + 1 / usable_size(g, j);
      if (usable_size(g, j) == 0 || !(ratio > 0) ||
          std::pow(std::log(ratio), 2) > most_squared_gap * variance)
        continue;
      const double own_share = forecast_.log_slope_variance[j] / variance;
      for (Index i = 0; i < entries(); ++i) slope(j, i) *= own_share + (1 - own_share) * ratio;
    }
    return slope;
  }

  /// A central difference overstates the slope of a curved field, by more the fewer events a sample
  /// holds. The geometric mean of its two secants is nearer.
  ///
  /// Quasi-random draws are so precise that the step is mostly the forecast's error, whose square
  /// would show as a bias. It is made one of second order: times 1 + h h'' / (2 h'^2), by at most a
  /// half. With independent draws the step is mostly noise, and that would add a bias.
  void correct_for_curvature(Linearization& own) const {
    constexpr double most_bend = 0.8;  // One secant is then 9 times the other.
    if (!is_quasi_random()) {
      const double bend = std::min(own.slope.second_difference, most_bend);
      own.slope.matrix(0, 0) *= std::sqrt(1 - bend * bend);
      return;
    }
    const double inverse = own.newton.inverse(0, 0);
    double& mean = own.field.controlled[0];
    mean *= 1 + std::clamp(own.slope.curvature * inverse * inverse * mean / 2, -0.5, 0.5);
  }

  const LearnerSetup& setup_;
  CommonSample& sample_;
  const Indices& points_;
  Stage& stage_;
  const Forecast& forecast_;
  LocalSolver solver_;
  PointValues found_;  ///< Of one inner sample.
};

/// Solves inner samples of stored draws, and adds to the `tails` of each entry. To look at those
/// costs an evaluation, so a long run looks at an eighth of its draws.
inline void solve_inner(const LearnerSetup& setup, const Shape& shape, const Field& field,
                        const InnerSamples& samples, Stage& stage, Tails* tails) {
  constexpr double all_seen = 1 << 17;
  const double wanted = all_seen + static_cast<double>(stage.draws_before) / 8;
  const RidgedField ridged(field, stage.forecast.ridge);
  StoredSample sample(ridged, shape, samples.runs);
  InnerSolver(setup, sample, samples.points, stage).run(tails->count() < wanted ? tails : nullptr);
}

}  // namespace sacpp::detail
