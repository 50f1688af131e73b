#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "sacpp/detail/roots/chain_rounds.hpp"
#include "sacpp/detail/roots/chains.hpp"
#include "sacpp/detail/roots/draws.hpp"
#include "sacpp/detail/roots/local_solver.hpp"
#include "sacpp/detail/roots/pooled_root.hpp"
#include "sacpp/roots/root.hpp"

namespace sacpp::detail {

inline constexpr Index most_newton_size = 1000;  ///< Of theta. A slope costs its square a draw.

/// The default method of `find_root`. A pilot keeps its draws and solves on them until they show
/// the slope. After it, each block is evaluated at the estimate so far and joins a `PooledRoot`.
class NewtonRoot {
 public:
  NewtonRoot(const RootProblem& problem, const RootOptions& options)
      : problem_(problem), options_(options), source_(problem, options) {}

  Root run(Count budget) {
    // A quasi-random pilot is not one of the replicates, so it gets only a small share.
    constexpr Count quasi_random_share = 16;
    if (problem_.transition != nullptr) {
      follow_chains(budget);
    } else if (pilot(is_quasi_random() ? budget / quasi_random_share : budget, budget)) {
      follow_draws(budget);
    }
    return result();
  }

  /// Draws and solves until the slope is known, within about `limit` draws. False if no root.
  bool pilot(Count limit, Count budget) {
    constexpr Count first_rows = 512;
    constexpr Count growth = 4;  // So that the earlier searches cost a third of the last.
    constexpr Count least_quasi_random = 16;
    constexpr Index most_values = 1 << 23;  // 64 MB of draws.
    RowMatrix x;
    for (Count rows = first_rows;; rows *= growth) {
      if (is_quasi_random()) {
        rows = std::min(rows,
                        power_of_two_below(std::max(limit, std::min(budget, least_quasi_random))));
      } else if (2 * rows > limit) {
        rows = limit;
      }
      const Draws draws = source_.draw(rows - x.rows(), x.rows() > 0);
      RowMatrix all(rows, draws.cols);
      std::copy_n(draws.data, draws.rows * draws.cols, std::copy_n(x.data(), x.size(), all.data()));
      x.swap(all);
      if (!solver_) begin(source_.shape());
      StoredSample sample(problem_.field, shape_, x.data(), x.rows());
      solve_pilot(sample);
      pilot_rows_ = rows;
      if (pilot_is_enough() || 2 * rows > limit || x.size() >= most_values) break;
    }
    if (model().search.failed) return false;
    take(static_cast<double>(pilot_rows_));
    return true;
  }

  /// After the pilot. The differences' steps shrink as the fifth root of the draws, which balances
  /// their bias and their noise.
  void follow_draws(Count budget) {
    constexpr double well_known = 30;  // Times the pilot's need: then few blocks add a slope.
    const auto pilot_rows = static_cast<double>(pilot_rows_);
    const double pilot_size = model().slope.effective_size;
    const BlockSizes sizes = block_sizes();
    Count next_slope = 0;
    solver_->settings.slack = any_length;
    for (bool first = true; failures_ < most_failures; first = false) {
      const Count rows = next_rows(sizes, budget);
      if (rows == 0) break;
      const Draws draws = source_.draw(rows);
      StoredSample sample(problem_.field, shape_, draws.data, draws.rows);
      const double shrink = std::pow(pilot_rows / static_cast<double>(spent()), 0.2);
      const double relative_size = static_cast<double>(rows) / pilot_rows;
      const bool with_slope =
          spent() >= next_slope || pool_->effective_size() < well_known * needed_size();
      Matrix steps = steps_;
      steps *= shrink;
      centre(sample, is_quasi_random() ? dithered(2 / (relative_size * pilot_size)) : estimate_,
             steps);
      solver_->settings.width = 2 * shrink * std::sqrt(relative_size);
      solver_->settle(sample, {0}, with_slope ? Indices{0} : Indices());
      if (with_slope) next_slope = (2 + shape_.theta) * spent();
      if (is_quasi_random() && first && !model().search.failed) pool_->forget();
      take(static_cast<double>(rows));
    }
  }

  /// Goes on until `budget` draws are spent in all. The settling rounds are forgotten, and the
  /// later ones serve as batches. Slopes come from copies of the chains, so they see the law move
  /// too.
  void follow_chains(Count budget) {
    if (!solver_) begin_chains(budget);
    const Index chains = states_.rows();
    while (chains * rounds_.length() <= budget - spent()) {
      const Count left = budget - spent();
      const bool settling = rounds_.settling();
      const bool wanted = rounds_.wants_slope(pool_->effective_size(), spent());
      const bool affordable = rounds_.affords_slope(left, shape_.theta, chains);
      const bool with_slope = !pool_->has_slope() || settling || (wanted && affordable);
      const Count steps = with_slope && !settling ? 2 * rounds_.length() : rounds_.length();
      const ChainRun run{with_slope ? steps / 2 : 0, steps,
                         stream_seed(options_.seed, SeedFamily::chains, spent())};
      ChainSample sample(problem_.field, *problem_.transition, shape_, states_, RowMatrix(1, 0),
                         run, left);
      const bool finished = measure_chains(sample, settling, with_slope);
      chain_draws_ += sample.spent();
      if (!finished) return;
      states_ = sample.states();
      problem_.report(sample.spent());
      if (!settling && with_slope) rounds_.count_slope_draws(sample.spent());
      if (settling && !model().search.failed) {
        steps_ = model().steps;
        pool_.emplace(options_.bounds, shape_.theta, serial_batches);
        rounds_.count_settling_round();
      }
      if (!settling && std::exchange(unsettled_, false)) pool_->forget();
      take(static_cast<double>(steps));
      rounds_.lengthen();
    }
  }

  DrawSource& source() { return source_; }
  const RowMatrix& states() const { return states_; }
  const PooledRoot& pool() const { return *pool_; }

  Root result() const {
    constexpr Count least_blocks = 8;  // The spread of fewer cannot show the error at a jump.
    Root root;
    root.n_draws = spent();
    root.estimate = estimate_;
    if (pool_->empty() || failures_ > 1) {
      root.give_up(
          "no root was found: the mean of the field does not change sign, or too few draws show "
          "it");
    } else {
      const StandardErrors errors = pool_->errors();
      root.std_error = errors.values;
      root.dof = std::min(errors.dof, static_cast<double>(root.n_draws - 1));
      root.converged = true;
      bool finite = true;
      for (Index j = 0; j < shape_.theta; ++j) {
        double& error = root.std_error[j];
        if (root.n_draws < least_blocks * pilot_rows_) error = std::max(error, jump_errors_[j]);
        finite = finite && (std::isfinite(error) || (pool_->is_held() && std::isnan(error)));
      }
      if (!pool_->slope_is_settled() || !finite || root.n_draws < 2 || unsettled_ ||
          solver_->models[0].search.jump_range < 1) {
        root.give_up(unsettled_ ? "the chains had too few steps to settle"
                                : "the draws do not show the field's slope at the root: use more");
      } else if (pool_->is_held()) {
        root.mark_at_bound();
      }
    }
    root.trace = trace_;
    root.trace.add(root.n_draws, root.estimate, root.std_error);
    return root;
  }

 private:
  static constexpr std::size_t serial_batches = 24;  ///< Few, so each outlasts a chain's memory.
  static constexpr std::size_t quasi_random_batches = 64;
  static constexpr int most_failures = 4;    ///< Blocks in a row with no root, which end a run.
  static constexpr double any_length = 1e3;  ///< A slack that keeps the steps as they are given.

  struct BlockSizes {
    Count least;
    Count most;
  };

  static Count power_of_two_below(Count n) {
    return Count{1} << std::ilogb(static_cast<double>(std::max<Count>(n, 1)));
  }

  bool is_quasi_random() const { return options_.noise > 0; }
  Linearization& model() { return solver_->models[0]; }
  Count spent() const { return source_.spent() + chain_draws_; }

  /// The effective size that the pilot's slope needs, for steps within about 20% of the right ones.
  double needed_size() const {
    // Empirical. More makes the pilot longer, and less leaves more of each block's distance to go.
    constexpr double least_size = 16;
    constexpr double size_an_entry = 8;  // The errors of the columns add up in the inverse.
    return least_size + size_an_entry * static_cast<double>(shape_.theta);
  }

  /// The pilot's mean must be linear over so many standard errors, which later blocks will span.
  static constexpr double needed_range = 4;

  void begin(const Shape& shape) {
    require(shape.theta <= most_newton_size, "theta can have at most ", most_newton_size,
            " entries unless a step is given, got ", shape.theta);
    shape_ = shape;
    estimate_ = projected(options_.bounds, options_.start(shape.theta));
    steps_ = default_steps(estimate_);
    jump_errors_.setZero(shape.theta);
    solver_.emplace(options_.bounds, 1);
    pool_.emplace(options_.bounds, shape.theta,
                  problem_.transition != nullptr ? serial_batches
                  : is_quasi_random()            ? quasi_random_batches
                                                 : 0);
  }

  void centre(CommonSample& sample, const Vector& theta, const Matrix& steps) {
    model().restart(theta, steps);
    solver_->centre(sample, {0});
    if (!model().field.is_finite()) throw_not_finite(theta.data(), theta.size());
  }

  void solve_pilot(CommonSample& sample) {
    solver_->settings.slack = Differentiator::tight_slack;  // Later steps are scaled from these.
    centre(sample, estimate_, steps_);
    solver_->solve(sample, {0});
    if (model().search.failed) return;
    estimate_ = model().theta;
    steps_ = model().steps;
    solver_->expect_jumps = model().search.any_jump();
    for (Index j = 0; j < shape_.theta; ++j) {
      jump_errors_[j] = model().search.at_jump[j] ? solver_->jump_error(sample, 0, j) : 0;
    }
  }

  /// With no root, at a jump, or at a bound where no draw moves H, no slope tells when the draws
  /// suffice. The pilot then goes on until it would have met events of probability 1e-4 ten times.
  bool pilot_is_enough() {
    constexpr Count blind_rows = 1 << 17;
    constexpr double jump_range = 3;  // Nine draws in the tail.
    const Linearization& own = model();
    if (own.search.failed) return pilot_rows_ >= blind_rows;
    if (own.search.any_jump())
      return pilot_rows_ >= blind_rows && own.slope.linear_range >= jump_range;
    for (const Index j : marked(own.newton.held)) {
      if (own.field.std_error[j] == 0 && pilot_rows_ < blind_rows) return false;
    }
    return own.slope.effective_size >= needed_size() && own.slope.linear_range >= needed_range;
  }

  /// A block must be as informative as the pilot needed to be, and is best kept in the cache.
  BlockSizes block_sizes() {
    constexpr Count fewest = 256;  // Rows that pay for a call.
    constexpr Count cached_rows = 24576;
    constexpr Count most_values = 1 << 20;
    const FieldSlope& slope = model().slope;
    const double surplus =
        std::min(slope.effective_size / needed_size(), slope.linear_range / needed_range);
    const double rows =
        static_cast<double>(pilot_rows_) / (solver_->expect_jumps ? 1 : std::max(surplus, 1.0));
    const Count least = std::max(static_cast<Count>(rows), fewest);
    const Count fitting = most_values / (shape_.stride() + shape_.theta);
    return {least, std::max(least, std::clamp(fitting, fewest, cached_rows))};
  }

  /// Independent blocks each add half as many draws again. Quasi-random ones are replicates of one
  /// size, a power of two.
  Count next_rows(const BlockSizes& sizes, Count budget) const {
    constexpr Count least_replicates = 24;  // For the degrees of freedom of their spread.
    const Count left = budget - spent();
    if (!is_quasi_random()) {
      const Count rows = std::clamp(spent() / 2, sizes.least, sizes.most);
      return 2 * left < 3 * rows ? left : rows;
    }
    const Count rows =
        power_of_two_below(std::clamp<Count>(budget / least_replicates, 1, 4 * sizes.most));
    return rows <= left ? rows : 0;
  }

  /// Stratified counts of an indicator can all agree at one point, and so hide their error. This
  /// moves the estimate at random by up to a share of the pilot's steps, which is to span two
  /// draws.
  Vector dithered(double share) const {
    Vector point = estimate_;
    if (solver_->expect_jumps) return point;
    Random random(stream_seed(options_.seed, SeedFamily::dither, spent()));
    const double shift = share * (2 * random.uniform() - 1);
    const bool on_sphere = ball_around(options_.bounds, point) != nullptr && pool_->is_held();
    for (Index j = 0; j < point.size() && !on_sphere; ++j) {
      const EntryRange range = entry_range(options_.bounds, estimate_, j);
      if (point[j] > range.low && point[j] < range.high) point[j] += shift * row_norm(steps_, j);
    }
    return projected(options_.bounds, point);
  }

  /// Pools the block just measured.
  void take(double weight) {
    if (model().search.failed || !(model().slope.known || pool_->has_slope())) {
      ++failures_;
      return;
    }
    failures_ = 0;
    pool_->add(model(), weight);
    estimate_ = projected(options_.bounds, pool_->estimate());
    solver_->expect_jumps = model().search.any_jump();
    if (trace_.is_due(spent())) trace_.add(spent(), estimate_, pool_->errors().values);
  }

  void begin_chains(Count budget) {
    constexpr double step_width = 4;  // Wide, since a chain's copies may drift apart and add noise.
    Count chains = ChainRounds::default_chains(budget);
    if (options_.batch(1) > 1) chains = options_.batch(1);
    if (options_.x0.rows() > 1) chains = options_.x0.rows();
    require(chains <= budget, "n_draws must be at least the number of chains, ", chains);
    states_ = first_states(options_.x0, static_cast<Index>(chains));
    begin(shape_with({}, Draws(states_), states_.rows(), problem_.field, options_));
    rounds_ = ChainRounds(budget / chains);
    solver_->settings.width = step_width;
    unsettled_ = true;
  }

  /// False if the budget ran out. Once the chains have settled, a round is too short to know its
  /// own error well enough to doubt the estimate, so it makes no search.
  bool measure_chains(ChainSample& sample, bool settling, bool with_slope) try {
    centre(sample, estimate_, steps_);
    solver_->settings.slack = settling ? Differentiator::Settings().slack : any_length;
    if (settling) {
      solver_->settle(sample, {0}, {0});
    } else if (with_slope) {
      solver_->differentiate(sample, {0});
    }
    return true;
  } catch (const OutOfDraws&) {
    return false;
  }

  const RootProblem& problem_;
  const RootOptions& options_;
  DrawSource source_;
  Shape shape_;
  std::optional<LocalSolver> solver_;
  std::optional<PooledRoot> pool_;
  Vector estimate_;
  Matrix steps_;        ///< Of the pilot's differences.
  Vector jump_errors_;  ///< Of the pilot.
  Count pilot_rows_ = 0;
  int failures_ = 0;  ///< Blocks in a row with no root.
  Trace trace_;

  RowMatrix states_;
  ChainRounds rounds_;
  Count chain_draws_ = 0;
  bool unsettled_ = false;
};

}  // namespace sacpp::detail
