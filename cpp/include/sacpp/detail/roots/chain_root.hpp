#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "sacpp/detail/roots/chain_mixing.hpp"
#include "sacpp/detail/roots/chains.hpp"
#include "sacpp/detail/roots/flattening.hpp"
#include "sacpp/detail/roots/sample_root.hpp"

namespace sacpp::detail {

inline constexpr const char* curved_note =
    "the root may be flat, or there may be no root: the mean of the field is far from linear over "
    "the estimate's uncertainty; use more draws";

/// The default method of `find_root` on Markov chains. If theta does not move them, their path is
/// stored and solved on as a pilot's draws are. Otherwise they run in rounds at the estimate so
/// far, and slopes come from copies of them, which see the law move too.
class ChainRoot {
 public:
  ChainRoot(const RootProblem& problem, const RootOptions& options, Count budget)
      : problem_(problem),
        options_(options),
        budget_(budget),
        count_(options, budget),
        states_(first_states(options.x0, static_cast<Index>(count_.chains))),
        shape_(shape_with({}, Draws(states_), states_.rows(), problem.field, options)),
        own_(options.bounds, options.start(shape_.theta)) {}

  const RowMatrix& states() const { return states_; }
  bool is_straight() const { return course_ == Course::straight; }
  const PooledRoot& pool() const { return *own_.pool; }

  /// Goes on until about `limit` draws are spent in all. Earlier calls serve as a burn-in.
  Root run(Count limit) {
    limit_ = limit;
    std::optional<Root> root = on_stored_path();
    if (!root) root = in_rounds();
    root->n_draws = spent_;
    root->trace = trace_;
    return std::move(*root);
  }

 private:
  Count steps_left() const { return (limit_ - spent_) / count_.chains; }

  ChainRun next_run(Count burn_in, Count steps) const {
    return {burn_in, steps, stream_seed(options_.seed, SeedFamily::chains, spent_)};
  }

  void spend(Count draws) {
    spent_ += draws;
    problem_.report(draws);
  }

  /// Whether copies of the chains at the estimate and at another theta part within so many steps.
  bool theta_moves_chains(const Vector& other, Count steps) {
    RowMatrix copies[2] = {states_, states_};
    const RowMatrix thetas[2] = {as_row(own_.estimate), as_row(projected(options_.bounds, other))};
    for (; steps > 0; --steps) {
      ChainRun run = next_run(0, 1);
      run.may_diverge = true;
      for (const int k : {0, 1}) {
        run_chains(
            *problem_.transition, run, RowMatrix(1, 0), copies[k],
            [&]() -> const RowMatrix& { return thetas[k]; }, [](Count /*step*/) {});
      }
      spend(2 * count_.chains);
      if (!std::equal(copies[0].data(), copies[0].data() + copies[0].size(), copies[1].data()))
        return true;
    }
    return false;
  }

  static RowMatrix as_row(const Vector& theta) {
    return RowMatrix::Map(theta.data(), 1, theta.size());
  }

  /// A block that was given may be matched to data by its rows, so the field gets it whole.
  bool joins_steps() const { return count_.exchangeable || problem_.field.is_pointwise(); }

  /// Runs the chains at the estimate, and stores one step in `stride` after the burn-in.
  ChainPath walk(Count burn_in, Count steps, Count stride) {
    const Index chains = states_.rows();
    RowMatrix x((steps + stride - 1) / stride * chains, states_.cols());
    const RowMatrix theta = as_row(own_.estimate);
    run_chains(
        *problem_.transition, next_run(burn_in, steps), RowMatrix(1, 0), states_,
        [&]() -> const RowMatrix& { return theta; },
        [&](Count t) {
          if (t % stride == 0) copy_rows(states_, 0, x, t / stride * chains, chains);
          spend(chains);
        });
    spend(burn_in * chains);
    constexpr Index cached_values = 1 << 15;  // With their H, half a megabyte.
    const Index joined = joins_steps() ? std::max<Index>(cached_values / states_.size(), 1) : 1;
    return {problem_.field, shape_, std::move(x), chains, joined * chains};
  }

  /// Empty if theta moves the chains, or if thinning their path to fit would lose too much.
  std::optional<Root> on_stored_path() {
    constexpr Count burn_in_share = 8;  // Some 3 autocorrelation times of a run that just mixes.
    // Each test of theta's effect then costs under 2% of the draws.
    constexpr Count test_share = 128;
    constexpr Count most_calls = 1024;  // Of the field, for one evaluation.
    const Count steps = steps_left();
    const Count most_steps =
        std::min<Count>(most_stored_values / states_.size(), joins_steps() ? steps : most_calls);
    constexpr Count fewest_stored = 128;  // One step for each batch mean.
    if (steps < 2 * burn_in_share || most_steps < fewest_stored) return {};
    const Count stride = (steps - steps / burn_in_share) / (most_steps + 1) + 1;
    const Vector start = own_.estimate;
    Vector aside = start;
    for (Index j = 0; j < aside.size(); ++j) aside[j] += row_norm(own_.steps, j);
    if (theta_moves_chains(aside, steps / test_share + 1)) return {};
    ChainPath early = walk(steps / (2 * burn_in_share), steps / (2 * burn_in_share), stride);
    own_.solve(early);
    if (!own_.pool || theta_moves_chains(start, steps / test_share + 1)) return {};
    const bool loses_little = (joins_steps() && stride <= 2) || is_slow(early);
    if (!loses_little && !own_.model().search.any_jump()) return {};  // Rounds need a slope.
    record();
    ChainPath path = walk(0, steps_left(), stride);
    own_.solve(path);
    if (!own_.pool) return own_.unsettled(no_root_note);
    const Index chains = states_.rows();
    ChainMixing mixing(count_, path.rows(0) / chains, budget_);
    for (Index first = 0; first < path.rows(0); first += chains)
      mixing.add(own_.model().theta.data(), own_.solver.values(), first);
    const ChainErrors errors = mixing.errors({});
    if (!errors.fault.empty()) return own_.unsettled(errors.fault);
    mixing.series.replace_blocks(*own_.pool, errors.values);
    own_.estimate = pool().estimate();
    const Vector skewness = own_.tails.skewness(errors.skewness);
    if (own_.count_irregular(path) > 0) own_.invert_tests(path, skewness);
    Root root = own_.result(skewness, errors.dof);
    if (root.note == unbounded_note)
      root.note = mixing.note("they seldom pass the estimate, or there is no root", 1);
    return root;
  }

  /// Whether the stored steps, just solved on, are so dependent that more of them would add little.
  bool is_slow(const ChainPath& path) {
    constexpr double least_ratio = 2;  // Of the error to that of independent draws.
    for (Index j = 0; j < shape_.theta; ++j) {
      const double independent = sample_mean(&own_.solver.values()(0, j), path.rows(0)).std_error;
      if (own_.model().field.std_error[j] > least_ratio * independent) return true;
    }
    return false;
  }

  /// Rounds double in length while the search settles, and are then forgotten. Equal rounds follow,
  /// of which some also measure the slope.
  Root in_rounds() {
    // In a run. More would update theta more often. But a slope's copies have one round to forget
    // their start, which is about an autocorrelation time in a run that just mixes.
    constexpr Count fewest_rounds = 64;
    constexpr Count rounds_a_copy = 12;  // So a slope takes at most an eighth of the run.
    constexpr double most_needed = 80;   // Of 128 batches, so that independent draws still pass.
    constexpr Count shortest = 4;        // Steps that give a round any error at all.
    constexpr Count longest = 1 << 18;   // For the memory of a round's means.
    const Count copies = 2 * shape_.theta + 1;
    const Count rounds = std::max(fewest_rounds, rounds_a_copy * copies);
    const Count length = std::clamp(steps_left() / rounds, shortest, longest);
    const bool settled = settle(shortest, length);
    ChainMixing mixing(count_, steps_left() / 2, budget_);
    if (!settled && !own_.pool && length > shortest) return own_.unsettled(no_root_note);
    if (!settled)
      return own_.unsettled(mixing.note("the search for the root used up the draws", 1));
    follow(length, copies * (length / 2 + length), mixing);
    const double needed =
        std::floor(least_effective_batches * static_cast<double>(rounds) / fewest_rounds);
    const ChainErrors errors = mixing.errors(pool().field().slope, std::min(needed, most_needed));
    if (!errors.fault.empty()) return own_.unsettled(errors.fault);
    mixing.series.replace_blocks(*own_.pool, errors.values);
    Root root = own_.result(own_.tails.skewness(errors.skewness), errors.dof);
    own_.estimate = root.estimate;
    const auto check = [&](ChainSample& sample) {
      course_ = allow_for_flattening(sample, options_.bounds, pool(), root);
    };
    if (curved_ || !in_copies(next_run(length / 2, length), check) || course_ == Course::flattens)
      root.give_up(curved_note);
    return root;
  }

  /// Calls `use` on copies of the chains as they are. False if the budget ran out.
  bool in_copies(const ChainRun& run, const std::function<void(ChainSample&)>& use) {
    ChainSample sample(problem_.field, *problem_.transition, shape_, states_, RowMatrix(1, 0), run,
                       limit_ - spent_);
    bool finished = true;
    try {
      use(sample);
    } catch (const OutOfDraws&) {
      finished = false;
    }
    spend(sample.spent());
    return finished;
  }

  /// Measures a round at the estimate, and calls `more` on it. False if the budget ran out.
  bool run_round(const ChainRun& run, ChainMixing* mixing,
                 const std::function<void(ChainSample&)>& more) {
    return in_copies(run, [&](ChainSample& sample) {
      if (mixing != nullptr)
        sample.watch = [&](const Matrix& h) { mixing->add(own_.estimate.data(), h); };
      own_.centre(sample, own_.estimate, own_.steps);
      if (mixing != nullptr) own_.tails.add(own_.solver.values());
      more(sample);
      states_ = sample.states();
    });
  }

  bool settle(Count length, Count full_length) {
    constexpr int full_rounds = 2;    // More forget the start better, and are lost to the estimate.
    constexpr double step_width = 4;  // Wide, since a chain's copies may drift apart and add noise.
    constexpr double trusted_steps = 4;  // A Newton step beyond them comes from a vanishing slope.
    own_.solver.settings = {step_width};
    own_.solver.expect_jumps = false;
    own_.forget();
    for (int done = 0; done < full_rounds; length = std::min(2 * length, full_length)) {
      const auto search = [&](ChainSample& sample) { own_.solver.settle(sample, {0}, {0}); };
      if (!run_round(next_run(length / 2, length), nullptr, search)) return false;
      const Linearization& model = own_.model();
      if (model.search.failed || !model.slope.known) continue;
      own_.pool.emplace(options_.bounds, model, static_cast<double>(length));
      own_.estimate = pool().estimate();
      own_.steps = model.steps;
      trust_.resize(shape_.theta);
      for (Index j = 0; j < shape_.theta; ++j) trust_[j] = trusted_steps * row_norm(own_.steps, j);
      note_curvature();
      record();
      done += length == full_length ? 1 : 0;
    }
    return true;
  }

  /// A secant over a curve is not the slope, so the steps are halved until the mean is straight.
  void note_curvature() {
    constexpr double most_second_difference = 0.3;  // An exponential's secant is then 6% too steep.
    const FieldSlope& slope = own_.model().slope;
    curved_ = !slope.known || slope.second_difference > most_second_difference;
    if (curved_ && slope.known) own_.steps *= 0.5;
  }

  /// A round is too short to know its own error well enough to doubt the estimate, so it makes no
  /// search. So many steps are kept in `reserve`.
  void follow(Count length, Count reserve, ChainMixing& mixing) {
    // Empirical: the slope is measured until its error is 5%, on at most 40% of the draws. A better
    // slope steadies the standard errors, but its draws are lost to the estimate.
    constexpr double enough_size = 400;
    constexpr double slope_share = 0.4;
    own_.solver.settings.slack = Differentiator::any_length;
    own_.pool->forget_blocks();
    const Vector start = own_.estimate;
    for (Count slope_draws = 0; steps_left() - reserve >= length; record()) {
      // Each of the 2 q + 1 copies runs for 3 lengths, and some rounds must be left to use it.
      const bool affordable = steps_left() - reserve > 8 * (shape_.theta + 1) * length;
      const bool with_slope =
          affordable && (curved_ || pool().effective_size() < enough_size) &&
          static_cast<double>(slope_draws) < slope_share * static_cast<double>(spent_);
      const ChainRun run = with_slope ? next_run(length, 2 * length) : next_run(0, length);
      const Count before = spent_;
      const auto differentiate = [&](ChainSample& sample) {
        own_.model().search.at_jump = pool().field().at_jump;
        if (with_slope) own_.solver.differentiate(sample, {0});
      };
      if (!run_round(run, &mixing, differentiate)) return;
      if (with_slope) {
        slope_draws += spent_ - before;
        if (curved_) own_.pool->forget_slope();
        if (curved_ || own_.model().slope.known) note_curvature();
      }
      own_.pool->add(own_.model(), static_cast<double>(run.steps));
      own_.estimate = pool().estimate();
      for (Index j = 0; j < start.size(); ++j)
        own_.estimate[j] = std::clamp(own_.estimate[j], start[j] - trust_[j], start[j] + trust_[j]);
      project(options_.bounds, own_.estimate);
    }
  }

  void record() {
    if (trace_.is_due(spent_)) trace_.add(spent_, own_.estimate, pool().errors());
  }

  const RootProblem& problem_;
  const RootOptions& options_;
  Count budget_;
  ChainCount count_;
  RowMatrix states_;
  Shape shape_;
  SampleRoot own_;
  Count limit_ = 0;
  Count spent_ = 0;
  bool curved_ = false;  ///< Over the steps of the last slope.
  Vector trust_;         ///< How far each entry may move from the end of the search.
  Course course_ = Course::straight;
  Trace trace_;
};

}  // namespace sacpp::detail
