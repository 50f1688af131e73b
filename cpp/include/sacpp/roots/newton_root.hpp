#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "sacpp/roots/local_solver.hpp"
#include "sacpp/roots/pooled_root.hpp"

namespace sacpp {

inline constexpr Index most_newton_size = 1000;

/// The default method of `find_root`. A pilot keeps its draws and solves on them until they show
/// the slope. After it, each block is evaluated at the estimate so far and gives a Newton value.
class NewtonRoot {
 public:
  NewtonRoot(const RootProblem& problem, const RootOptions& options, Count budget)
      : problem_(problem), options_(options), budget_(budget), source_(problem, options) {}

  Root run() {
    if (problem_.transition != nullptr) {
      follow_chains();
    } else if (pilot(options_.noise > 0 ? budget_ / 16 : budget_)) {
      follow_draws();
    }
    return result();
  }

  /// Draws and solves until the slope is known, within about `limit` draws. False if no root.
  bool pilot(Count limit) {
    RowMatrix x;
    const bool dyadic = options_.noise > 0;
    for (Count rows = 512;; rows *= 4) {
      if (dyadic)
        rows = std::min(rows, power_of_two_below(std::max(limit, std::min<Count>(budget_, 16))));
      if (!dyadic && 2 * rows > limit) rows = limit;
      const Index kept = x.rows();
      const Draws draws = source_.draw(rows - kept, kept > 0);
      x.conservativeResize(rows, draws.cols);
      x.bottomRows(draws.rows) = draws.values();
      if (!solver_) begin(source_.shape());
      StoredTrial trial(problem_.field, shape_, {{nullptr, nullptr, x.data(), rows}});
      solve_pilot(trial);
      block_ = rows;
      // Atoms and roots that are missing show no slope to tell when the draws suffice.
      const bool enough =
          model().failed || model().any(Bracket::atom)
              ? rows >= 1 << 17 && model().depth >= 3 * static_cast<double>(!model().failed)
              : model().support.minCoeff() >= needed_support() && model().depth >= 4;
      if (enough || 2 * rows > limit || x.size() >= 1 << 23) break;
    }
    if (model().failed) return false;
    take(static_cast<double>(block_), true);
    return true;
  }

  DrawSource& source() { return source_; }
  const RowMatrix& states() const { return states_; }
  const PooledRoot& pool() const { return *pool_; }
  const Linearization& local_model() const { return solver_->models[0]; }

  Root result() {
    Root root;
    root.n_draws = spent();
    root.estimate = anchor_;
    if (pool_->empty() || failures_ > 1) {
      root.give_up(
          "no root was found: the mean of the field does not change sign, or too few draws show "
          "it");
    } else {
      const StandardErrors errors = pool_->errors();
      root.std_error = errors.values;
      // A few blocks cannot show by their votes how uncertain an atom is.
      if (root.n_draws < 8 * block_) root.std_error = root.std_error.cwiseMax(atom_errors_);
      root.dof = std::min(errors.dof, static_cast<double>(root.n_draws - 1));
      root.converged = true;
      if (!pool_->slope_is_settled() || !all_finite(errors.values) || root.n_draws < 2 ||
          unmixed_ || model().atom_depth < 1) {
        root.give_up(unmixed_ ? "the chains had too few steps to settle"
                              : "the draws do not show the field's slope at the root: use more");
      }
      mark_bounds(root);
    }
    trace_.add(root.n_draws, root.estimate, root.std_error);
    root.trace = std::move(trace_);
    return root;
  }

 private:
  static constexpr std::size_t serial_batches =
      24;  ///< Few, so that each outlasts a chain's memory.

  static Count power_of_two_below(Count n) {
    return Count{1} << std::ilogb(static_cast<double>(std::max<Count>(n, 1)));
  }

  Linearization& model() { return solver_->models[0]; }
  Count spent() const { return source_.spent() + chain_draws_; }
  double needed_support() const { return 16 + 8 * static_cast<double>(shape_.theta); }

  void begin(const Shape& shape) {
    require(shape.theta <= most_newton_size, "theta can have at most ", most_newton_size,
            " entries unless a step is given, got ", shape.theta);
    shape_ = shape;
    solver_.emplace(Limits(options_.bounds, shape.theta));
    solver_->models.resize(1);
    pool_.emplace(shape.theta, problem_.transition != nullptr ? serial_batches
                               : options_.noise > 0           ? 64
                                                              : 0);
    anchor_ = solver_->limits().clip(options_.start(shape.theta));
    probes_ = blind_probes(anchor_);
  }

  void centre(Trial& trial, const Vector& theta, const Matrix& probes, bool with_slope = true) {
    model().restart(theta, probes, with_slope);
    centre(trial);
  }

  void centre(Trial& trial) {
    solver_->centre(trial, {0});
    if (!all_finite(model().mean)) throw_not_finite(model().theta);
  }

  void solve_pilot(Trial& trial) {
    solver_->settings.slack = 1.4;
    const bool has_start = model().sloped && !model().failed;
    model().restart(anchor_, probes_);
    model().is_guess = true;
    if (has_start) solver_->expect_search(trial, {0});
    centre(trial);
    solver_->solve(trial, {0});
    if (model().failed) return;
    anchor_ = model().theta;
    probes_ = model().probes;
    solver_->expect_atoms = model().any(Bracket::atom);
    atom_errors_.setZero(shape_.theta);
    for (Index j = 0; j < shape_.theta; ++j) {
      if (model().outcomes[j] == Bracket::atom) atom_errors_[j] = solver_->atom_error(trial, 0, j);
    }
  }

  /// Pools the model just measured.
  void take(double weight, bool with_slope) {
    if (model().failed) {
      ++failures_;
      return;
    }
    failures_ = 0;
    pool_->add(model(), weight);
    if (with_slope && model().sloped) pool_->add_slope(model(), weight);
    anchor_ = solver_->limits().clip(pool_->estimate());
    solver_->expect_atoms = model().any(Bracket::atom);
    if (trace_.is_due(spent())) trace_.add(spent(), anchor_, pool_->errors().values);
  }

  /// Probes shrink as the fifth root of the draws, which balances their bias and their noise.
  void follow_draws() {
    const Count pilot = block_;
    const bool replicates = options_.noise > 0;
    const double spare =
        solver_->expect_atoms
            ? 1
            : std::max(std::min(model().support.minCoeff() / needed_support(), model().depth / 4),
                       1.0);
    const Count least =
        std::max<Count>(static_cast<Count>(static_cast<double>(pilot) / spare), 256);
    const Count most = std::max<Count>(
        least, std::clamp<Count>((1 << 20) / (shape_.stride() + shape_.theta), 256, 24576));
    const Vector one_draw = probes_.rowwise().norm() / std::min(model().support.minCoeff(), 1e6);
    Count next_slope = 0;
    Count next_whole_slope = 0;
    solver_->settings.slack = 1e3;
    for (bool first = true; failures_ < 4; first = false) {
      const Count left = budget_ - spent();
      Count rows = std::clamp(spent() / 2, least, most);
      if (replicates) rows = power_of_two_below(std::clamp<Count>(budget_ / 24, 1, 4 * most));
      if (!replicates && 2 * left < 3 * rows) rows = left;
      if (rows == 0 || rows > left) break;
      const Draws draws = source_.draw(rows);
      StoredTrial trial(problem_.field, shape_, {{nullptr, nullptr, draws.data, rows}});
      const double shrink =
          std::pow(static_cast<double>(pilot) / static_cast<double>(spent()), 0.2);
      const bool with_slope = spent() >= next_slope || pool_->support() < 30 * needed_support();
      Vector point = anchor_;
      if (replicates && !solver_->expect_atoms) {
        // Stratified counts of an indicator can all agree at one point, and hide their error.
        Random random(stream_seed(options_.seed, SeedFamily::dither, spent()));
        const double width = 2 * static_cast<double>(pilot) / static_cast<double>(rows);
        point = solver_->limits().clip(anchor_ + width * (2 * random.uniform() - 1) * one_draw);
      }
      centre(trial, point, shrink * probes_, with_slope);
      model().reuses_exact = spent() < next_whole_slope && !replicates;
      if (with_slope && !model().reuses_exact) next_whole_slope = (2 + shape_.theta) * spent();
      solver_->settings.width =
          2 * shrink * std::sqrt(static_cast<double>(rows) / static_cast<double>(pilot));
      solver_->settle(trial, {0});
      if (with_slope) next_slope = (2 + shape_.theta) * spent();
      if (replicates && first && !model().failed) pool_->forget();
      take(static_cast<double>(rows), true);
    }
  }

  /// Rounds double in length while the chains settle, and are then forgotten. Equal rounds follow,
  /// which serve as batches. Slopes come from copies of the chains, so they see the law move too.
  void follow_chains() {
    const Index chains = options_.x0.rows() > 1  ? options_.x0.rows()
                         : options_.batch(1) > 1 ? options_.batch(1)
                                                 : std::clamp<Count>(budget_ / 8000, 1, 256);
    require(chains <= budget_, "n_draws must be at least the number of chains, ", chains);
    states_ = first_states(options_.x0, chains);
    begin(shape_with({}, Draws(states_), chains, problem_.field, options_));
    const Count steps = budget_ / chains;
    const Index longest = std::clamp<Count>(steps / 64, 4, 1 << 18);
    solver_->settings.width = 4;
    Index length = std::min<Index>(4, steps);
    int full_rounds = 0;
    Count slope_draws = 0;
    for (unmixed_ = true; chains * length <= budget_ - spent();) {
      const Count left = budget_ - spent();
      const bool ramp = full_rounds < 3;
      const bool wanted = pool_->support() < 400 && 5 * slope_draws < 2 * spent();
      const bool with_slope = !pool_->has_slope() || ramp ||
                              (wanted && left > 8 * (shape_.theta + 1) * chains * length);
      const Index used = with_slope && !ramp ? 2 * length : length;
      ChainTrial trial(problem_, shape_, states_, RowMatrix(1, 0),
                       {with_slope ? used / 2 : 0, used,
                        stream_seed(options_.seed, SeedFamily::chains, spent()), left});
      try {
        centre(trial, anchor_, probes_);
        solver_->settings.slack = ramp ? 2.5 : 1e3;
        // Once settled, a round is too short to know its own error well enough to doubt the anchor.
        if (ramp) {
          solver_->settle(trial, {0});
        } else if (with_slope) {
          solver_->slopes(trial, {0});
        }
      } catch (const OutOfDraws&) {
        chain_draws_ += trial.spent();
        return;
      }
      chain_draws_ += trial.spent();
      states_ = trial.states();
      problem_.report(trial.spent());
      if (!ramp && with_slope) slope_draws += trial.spent();
      if (ramp && !model().failed) {
        probes_ = model().probes;
        pool_.emplace(shape_.theta, serial_batches);
      }
      if (full_rounds == 3 && unmixed_) pool_->forget();
      take(static_cast<double>(used), with_slope);
      if (!ramp) unmixed_ = false;
      if (ramp && length == longest && !model().failed) ++full_rounds;
      length = std::min(2 * length, longest);
    }
  }

  /// An estimate held at a bound is not a root, and has no standard error.
  void mark_bounds(Root& root) const {
    const Limits& limits = solver_->limits();
    for (Index j = 0; j < shape_.theta; ++j) {
      if (root.estimate[j] != limits.low[j] && root.estimate[j] != limits.high[j]) continue;
      if (!pool_->is_pinned(j) || local_model().outcomes[j] == Bracket::atom) continue;
      root.std_error[j] = undefined;
      root.converged = false;
      root.at_bound = true;
      root.note = "the estimate is at a bound: the field has no root within the bounds";
    }
  }

  const RootProblem& problem_;
  const RootOptions& options_;
  Count budget_;
  DrawSource source_;
  Shape shape_;
  std::optional<LocalSolver> solver_;
  std::optional<PooledRoot> pool_;
  Vector anchor_;
  Matrix probes_;
  Vector atom_errors_;  ///< Of the pilot.
  RowMatrix states_;
  Trace trace_;
  Count block_ = 0;
  Count chain_draws_ = 0;
  int failures_ = 0;  ///< Blocks in a row with no root.
  bool unmixed_ = false;
};

}  // namespace sacpp
