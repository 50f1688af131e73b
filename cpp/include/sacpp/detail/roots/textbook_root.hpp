#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "sacpp/detail/roots/chain_root.hpp"
#include "sacpp/detail/roots/late_steps.hpp"
#include "sacpp/detail/roots/recursion.hpp"

namespace sacpp::detail {

/// `find_root` by the Robbins-Monro recursion, plain or averaged. Averaging with no step starts
/// from the default method as a pilot, and multiplies H by the pilot's inverse slope.
class TextbookRoot {
 public:
  TextbookRoot(const RootProblem& problem, const RootOptions& options, Count budget)
      : problem_(problem), options_(options), budget_(budget) {}

  Root run() { return problem_.transition != nullptr ? follow_chains() : follow_draws(); }

 private:
  static constexpr Count pilot_share = 4;  ///< A pilot takes at most one draw in so many.
  /// A pilot this far from a bound leaves the true root clearly inside it.
  static constexpr double far_margin = 2 * clear_margin;

  /// Projecting steps that a matrix has scaled leads to another point than the constrained root,
  /// and the mean of projected iterates is biased. So near a bound the pilot's own method goes on.
  static bool is_near_bounds(const PooledRoot& pool) {
    const Vector margins = pool.margins();
    return *std::min_element(margins.begin(), margins.end()) < far_margin;
  }

  void begin(const RootOptions& options, const Shape& shape) {
    shape_ = shape;
    recursion_ =
        Recursion(options, projected(options.bounds, options.start(shape.theta)), options.bounds);
  }

  void begin_scaled(const RootOptions& options, const Shape& shape, const PooledRoot& pilot,
                    double memory, Count spent) {
    shape_ = shape;
    recursion_ = Recursion::self_scaled(options, pilot.estimate(), options.bounds, memory);
    inverse_slope_ = pilot.root().inverse;
    n_draws_ = spent;
  }

  /// Counts draws, and records the trace at 1, 2, ..., 99, 100, 110, ..., 990, 1000, 1100, ...
  void count(Index draws) {
    if ((n_draws_ += draws) < next_record_) return;
    trace_.add(n_draws_, recursion_.solver().estimate(), Vector::Constant(shape_.theta, undefined));
    Count unit = 1;
    while (100 * unit <= n_draws_) unit *= 10;
    next_record_ = (n_draws_ / unit + 1) * unit;
  }

  /// Gives so many stored draws to the recursion.
  void take(const double* x, Index draws) {
    const bool bounded = is_bounded(options_.bounds);
    for (Index first = 0, rows = 0; first < draws; first += rows) {
      rows = recursion_.room(draws - first);
      const Vector& theta = recursion_.solver().theta();
      runs_[0] = {theta.data(), nullptr, x + first * shape_.stride(), rows};
      h_.resize(rows, shape_.theta);
      recursion_.evaluate(problem_.field, shape_, runs_, h_);
      Vector& sum = recursion_.batch_sum();
      for (Index j = 0; j < shape_.theta; ++j) {
        const double total = std::accumulate(&h_(0, j), &h_(0, j) + rows, 0.0);
        if (inverse_slope_.size() == 0) sum[j] += total;
        for (Index i = 0; i < inverse_slope_.rows(); ++i) sum[i] += inverse_slope_(i, j) * total;
      }
      recursion_.count(rows);
      if (bounded && 2 * n_draws_ >= budget_ && !meets_bounds_) {
        meets_bounds_ = is_on_boundary(options_.bounds, theta);
      }
    }
    recursion_.solver().require_finite();
    count(draws);
  }

  /// The recursion's estimate, with the errors of its batch means if it averages.
  Root by_batch_means() const {
    const RobbinsMonro& solver = recursion_.solver();
    Root root;
    root.estimate = solver.estimate();
    StandardErrors errors{Vector::Constant(shape_.theta, undefined)};
    if (!solver.average().empty()) errors = solver.average().std_error();
    root.std_error = root.below = root.above = errors.values;
    root.dof = errors.dof;
    return root;
  }

  Root with_path(Root root) const {
    root.n_draws = n_draws_;
    root.restarts = recursion_.restarts();
    root.trace = trace_;
    return root;
  }

  Root follow_draws() {
    constexpr Index most_checked = 200;      // Entries: beyond, the slope costs more than the run.
    constexpr Count block_values = 1 << 16;  // Once nothing checks the run: half a megabyte.
    DrawSource source(problem_, options_);
    NewtonRoot reference(source, problem_, options_, budget_);
    const auto follow = [&](const Draws& draws) {
      if (shape_.theta == 0) begin(options_, source.shape());
      for (Index first = 0, rows = 0; first < draws.rows; first += rows) {
        rows =
            static_cast<Index>(std::clamp<Count>(next_record_ - n_draws_, 1, draws.rows - first));
        take(draws.data + first * draws.cols, rows);
      }
    };
    const bool scaled = options_.scales_itself();
    if (!scaled) source.watch = follow;
    reference.draw_first();
    const Shape& shape = source.shape();
    const bool checked = scaled || shape.theta <= most_checked;
    // Of several roots, the reference is to find the one that the recursion is drawn to.
    const bool regular = checked && reference.pilot(scaled ? options_.start(shape.theta)
                                                           : recursion_.solver().theta());
    if (scaled) {
      const PooledRoot* pilot = regular ? &reference.pool() : nullptr;
      if (!regular || pilot_share * source.spent() > budget_ || is_near_bounds(*pilot))
        return reference.finish();
      // One draw in spent / effective size shows the slope. The memory is two such for each entry.
      const auto spent = static_cast<double>(source.spent());
      const double informative = std::clamp(pilot->effective_size(), 1.0, spent);
      begin_scaled(options_, shape, *pilot,
                   2 * static_cast<double>(shape.theta) * spent / informative, source.spent());
      source.watch = follow;
    }
    Root root = checked ? reference.finish() : Root();
    const Count block = block_values / (shape.stride() + 1) + 1;
    while (source.spent() < budget_) source.draw(std::min(budget_ - source.spent(), block));
    if (checked && recursion_.solver().steps() > 1) {
      take_recursion(options_, recursion_.solver(), reference, meets_bounds_, root);
    } else {
      root = by_batch_means();
      root.note =
          "convergence was not checked: the draws are too few, or theta has over 200 entries";
      root.at_bound = is_on_boundary(options_.bounds, recursion_.solver().theta());
    }
    n_draws_ = source.spent();
    root.n_omitted = source.omitted();
    return with_path(std::move(root));
  }

  /// Each step moves the block of chains once, and takes it as its batch.
  Root follow_chains() {
    // Empirical: this part of the pilot's draws, and a few steps at least, outlasts a chain's
    // memory. A shorter memory gives gains so high that theta outruns the chains, and a longer one
    // is slow to forget the pilot's error.
    constexpr Count memories_a_pilot = 512;
    constexpr Count least_steps = 4;
    const ChainCount count(options_, budget_);
    RootOptions options = options_;
    options.batch = PowerGrowth(static_cast<double>(count.chains), 0);
    RowMatrix states = first_states(options.x0, static_cast<Index>(count.chains));
    const Shape shape = shape_with({}, Draws(states), states.rows(), problem_.field, options);
    Root root;
    if (options.scales_itself()) {
      ChainRoot pilot(problem_, options_, budget_);
      root = pilot.run(budget_ / pilot_share);
      if (!root.converged || !pilot.is_straight() || is_near_bounds(pilot.pool()))
        return pilot.run(budget_);
      states = pilot.states();
      const Count memory = std::max(root.n_draws / memories_a_pilot, least_steps * count.chains);
      begin_scaled(options, shape, pilot.pool(), static_cast<double>(memory), root.n_draws);
    } else {
      begin(options, shape);
    }
    const ChainRun run{0, (budget_ - n_draws_) / count.chains,
                       stream_seed(options.seed, SeedFamily::chains, n_draws_)};
    LateSteps late(options, count, run.steps - run.steps / 2, budget_);
    RowMatrix theta(1, shape.theta);
    const auto iterate = [&]() -> const RowMatrix& {
      std::copy_n(recursion_.solver().theta().data(), shape.theta, theta.data());
      return theta;
    };
    run_chains(*problem_.transition, run, RowMatrix(1, 0), states, iterate, [&](Count step) {
      const double gain = recursion_.gain();
      take(states.data(), states.rows());
      problem_.report(count.chains);
      if (step < run.steps / 2) return;
      late.add_step(theta.data(), recursion_.solver().theta(), gain, h_);
      const Vector& estimate = trace_.estimates.back();
      problem_.field.evaluate(shape_, {{estimate.data(), nullptr, states.data(), states.rows()}},
                              h_);
      late.add_estimate(estimate, h_);
    });
    if (options.scales_itself()) {  // The recursion has had three times the pilot's draws.
      root.estimate = recursion_.solver().estimate();
      for (Vector* side : {&root.below, &root.above}) *side *= 1 / std::sqrt(pilot_share - 1.0);
    } else {
      root = by_batch_means();
    }
    late.check(root);
    return with_path(std::move(root));
  }

  const RootProblem& problem_;
  const RootOptions& options_;
  Count budget_;
  Shape shape_;
  Recursion recursion_;
  Matrix inverse_slope_;       ///< The pilot's, or empty.
  bool meets_bounds_ = false;  ///< In the second half of the run.
  Count n_draws_ = 0;
  Count next_record_ = 1;
  Trace trace_;
  Runs runs_{1};
  Matrix h_;
};

}  // namespace sacpp::detail
