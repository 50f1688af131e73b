#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "sacpp/detail/roots/newton_root.hpp"
#include "sacpp/detail/roots/textbook_check.hpp"

namespace sacpp::detail {

/// `find_root` by the Robbins-Monro recursion, plain or averaged. Averaging with no step starts
/// from the default method as a pilot, and multiplies H by the pilot's inverse slope.
class TextbookRoot {
 public:
  TextbookRoot(const RootProblem& problem, const RootOptions& options, Count budget)
      : problem_(problem), options_(options), budget_(budget), pilot_(problem, options) {}

  Root run() {
    problem_.transition != nullptr ? follow_chains() : follow_draws();
    root_.trace.add(root_.n_draws, root_.estimate, root_.std_error);
    return std::move(root_);
  }

 private:
  static constexpr Count pilot_share = 4;  ///< A pilot takes at most one draw in so many.

  Count pilot_budget() const { return std::max<Count>(budget_ / pilot_share, 1); }

  /// Projecting steps that a matrix has scaled leads to another point than the constrained root,
  /// and the mean of projected iterates is biased. So near a bound the pilot's own method goes on.
  bool pilot_is_near_bounds() const {
    const PooledRoot& pool = pilot_.pool();
    return !pool.empty() && pool.has_slope() && pool.bound_margin() < 2 * clear_margin;
  }

  void begin(const RootOptions& options, const Shape& shape) {
    shape_ = shape;
    recursion_ =
        Recursion(options, projected(options.bounds, options.start(shape.theta)), options.bounds);
    field_sum_.setZero(shape.theta);
  }

  void begin_scaled(const RootOptions& options, const Shape& shape, double memory) {
    shape_ = shape;
    const Vector start = projected(options.bounds, pilot_.pool().estimate());
    recursion_ = Recursion::self_scaled(options, start, options.bounds, memory);
    inverse_slope_ = pilot_.pool().inverse();
    field_sum_.setZero(shape.theta);
  }

  void record() {
    root_.estimate = recursion_.solver().estimate();
    root_.std_error.setConstant(shape_.theta, undefined);
    root_.restarts = recursion_.restarts();
    root_.trace.add(root_.n_draws, root_.estimate, root_.std_error);
  }

  /// Counts draws, and records the trace at 1, 2, ..., 99, 100, 110, ..., 990, 1000, 1100, ...
  void count(Index draws) {
    if ((root_.n_draws += draws) < next_record_) return;
    record();
    Count unit = 1;
    while (100 * unit <= root_.n_draws) unit *= 10;
    next_record_ = (root_.n_draws / unit + 1) * unit;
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
      const double share = 1 / static_cast<double>(recursion_.batch_size());
      Vector& sum = recursion_.batch_sum();
      for (Index j = 0; j < shape_.theta; ++j) {
        const double total = std::accumulate(&h_(0, j), &h_(0, j) + rows, 0.0);
        field_sum_[j] += share * total;
        if (inverse_slope_.size() == 0) sum[j] += total;
        for (Index i = 0; i < inverse_slope_.rows(); ++i) sum[i] += inverse_slope_(i, j) * total;
      }
      recursion_.count(rows);
      if (bounded && 2 * root_.n_draws >= budget_ && !meets_bounds_) {
        meets_bounds_ = is_on_boundary(options_.bounds, theta);
      }
    }
    recursion_.solver().require_finite();
  }

  void follow_draws() {
    constexpr Count first_block = 1024;  // It shows how wide a draw is.
    constexpr Count block_values = 1 << 20;
    DrawSource& source = pilot_.source();
    if (options_.scales_itself() && !start_from_pilot()) return;
    const Count pilot_draws = root_.n_draws = source.spent();
    RowMatrix last;
    while (source.spent() < budget_) {
      const Count block = std::clamp<Count>(block_values / (source.shape().stride() + 1), 64, 8192);
      const Draws draws =
          source.draw(std::min(budget_ - source.spent(), shape_.theta == 0 ? first_block : block));
      if (shape_.theta == 0) begin(options_, source.shape());
      keep_last(draws, budget_ - source.spent(), budget_ - pilot_draws, last);
      for (Index first = 0, rows = 0; first < draws.rows; first += rows) {
        rows = static_cast<Index>(
            std::min<Count>(draws.rows - first, std::max<Count>(next_record_ - root_.n_draws, 1)));
        take(draws.data + first * draws.cols, rows);
        count(rows);
      }
    }
    record();
    check(last, static_cast<double>(budget_ - pilot_draws - recursion_.position().filled));
  }

  /// False if the pilot gave the result.
  bool start_from_pilot() {
    const bool found = pilot_.pilot(pilot_budget(), budget_);
    if (found && pilot_is_near_bounds()) pilot_.follow_draws(budget_);
    const DrawSource& source = pilot_.source();
    if (!found || source.spent() == budget_ || pilot_is_near_bounds()) {
      root_ = pilot_.result();
      return false;
    }
    // One draw in spent / effective size shows the slope. The memory is two such for each entry.
    const auto spent = static_cast<double>(source.spent());
    const double informative = std::clamp(pilot_.pool().effective_size(), 1.0, spent);
    begin_scaled(options_, source.shape(),
                 2 * static_cast<double>(source.shape().theta) * spent / informative);
    return true;
  }

  /// Keeps the draws that end the run, of which `later` are still to come after this block.
  void keep_last(const Draws& draws, Count later, Count total, RowMatrix& last) const {
    constexpr Count most_rows = 1 << 16;    // They check a quantile at 0.999.
    constexpr Count most_values = 1 << 22;  // 32 MB.
    if (last.size() == 0) {
      last.resize(std::min<Count>({total, most_rows, most_values / (draws.cols + shape_.theta)}),
                  draws.cols);
    }
    const Count kept = std::min<Count>(draws.rows, last.rows() - later);
    if (kept <= 0) return;
    std::copy_n(draws.data + (draws.rows - kept) * draws.cols, kept * draws.cols,
                last.data() + (last.rows() - later - kept) * draws.cols);
  }

  void check(const RowMatrix& last, double draws) {
    constexpr Index most_checked = 200;  // Entries: beyond, the slope costs more than the run.
    const RobbinsMonro& solver = recursion_.solver();
    if (shape_.theta > most_checked || solver.steps() == 0 || last.rows() < 2) {
      root_.note =
          "convergence was not checked: the draws are too few, or theta has over 200 entries";
      root_.at_bound = is_on_boundary(options_.bounds, solver.theta());
      return take_batch_errors(solver, root_);
    }
    TextbookRun run{options_, solver, draws, {}};
    if (meets_bounds_) *(run.mean_field = field_sum_) *= 1 / static_cast<double>(solver.steps());
    StoredSample sample(problem_.field, shape_, last.data(), last.rows());
    check_textbook_run(run, sample, root_);
  }

  /// Each step moves the block of chains once, and takes it as its batch.
  void follow_chains() {
    RootOptions options = options_;
    const bool scaled = options.scales_itself();
    if (scaled) {
      pilot_.follow_chains(pilot_budget());
      const bool near_bounds = pilot_is_near_bounds();
      if (near_bounds) pilot_.follow_chains(budget_);
      root_ = pilot_.result();
      if (near_bounds || !root_.converged) return;
    }
    const Count chains = scaled                  ? pilot_.states().rows()
                         : options.x0.rows() > 1 ? options.x0.rows()
                                                 : options.batch(1);
    require(chains <= budget_, "n_draws must be at least the number of chains, ", chains);
    RowMatrix states =
        first_states(scaled ? pilot_.states() : options.x0, static_cast<Index>(chains));
    const Shape shape = shape_with({}, Draws(states), states.rows(), problem_.field, options);
    options.batch = PowerGrowth(static_cast<double>(chains), 0);
    StandardErrors pilot_errors{root_.std_error, root_.dof};
    // Empirical: this part of the pilot's draws, and a few steps at least, outlasts a chain's
    // memory. A shorter memory gives gains so high that theta outruns the chains, and a longer one
    // is slow to forget the pilot's error.
    constexpr Count memories_a_pilot = 512;
    constexpr Count least_steps = 4;
    const auto memory =
        static_cast<double>(std::max(root_.n_draws / memories_a_pilot, least_steps * chains));
    scaled ? begin_scaled(options, shape, memory) : begin(options, shape);
    LateMeans late;
    RowMatrix theta(1, shape.theta);
    const auto iterate = [&]() -> const RowMatrix& {
      std::copy_n(recursion_.solver().theta().data(), shape.theta, theta.data());
      return theta;
    };
    const ChainRun run{0, (budget_ - root_.n_draws) / chains,
                       stream_seed(options.seed, SeedFamily::chains, root_.n_draws)};
    run_chains(*problem_.transition, run, RowMatrix(1, 0), states, iterate, [&](Count /*step*/) {
      const double gain = recursion_.gain();
      field_sum_.setZero();
      take(states.data(), states.rows());
      count(states.rows());
      problem_.report(chains);
      if (2 * root_.n_draws > budget_) note_step(theta, gain, late);
    });
    record();
    take_batch_errors(recursion_.solver(), root_);
    if (scaled) {  // The recursion has had three times the pilot's draws.
      root_.std_error = std::move(pilot_errors.values *= 1 / std::sqrt(pilot_share - 1.0));
      root_.dof = pilot_errors.dof;
    }
    check_chains(late);
  }

  /// Over the steps in the second half of a run on chains.
  struct LateMeans {
    IterateAverage field;      ///< Of H.
    IterateAverage projected;  ///< Of the part of H that the projection let through.
  };

  void note_step(const RowMatrix& before, double gain, LateMeans& late) const {
    const Vector& theta = recursion_.solver().theta();
    Vector passed = field_sum_;
    if (inverse_slope_.size() == 0 && is_on_boundary(options_.bounds, theta)) {
      for (Index j = 0; j < theta.size(); ++j) passed[j] = (before(0, j) - theta[j]) / gain;
    }
    late.field.add(field_sum_);
    late.projected.add(passed);
  }

  /// A run has arrived if its steps have no drift. A mean of H that remains is held by the bounds.
  void check_chains(const LateMeans& late) {
    const auto differs_from_zero = [](const IterateAverage& series) {
      const Vector mean = series.mean();
      const Vector errors = series.std_error().values;
      Mask differs(mean.size());
      for (Index j = 0; j < mean.size(); ++j)
        differs[j] = !(std::abs(mean[j]) <= significant_gap * errors[j]);
      return marked(differs);
    };
    root_.converged = !late.projected.empty() && differs_from_zero(late.projected).empty();
    if (!root_.converged) {
      return root_.give_up(
          "the field's mean is not yet zero: change step, or use method=\"newton\"");
    }
    for (const Index j : differs_from_zero(late.field)) {
      root_.mark_at_bound();
      if (ball_around(options_.bounds, root_.estimate) == nullptr) root_.std_error[j] = undefined;
    }
  }

  const RootProblem& problem_;
  const RootOptions& options_;
  Count budget_;
  NewtonRoot pilot_;
  Shape shape_;
  Recursion recursion_;
  Matrix inverse_slope_;       ///< The pilot's, or empty.
  Vector field_sum_;           ///< Of each step's mean H.
  bool meets_bounds_ = false;  ///< In the second half of the run.
  Root root_;
  Count next_record_ = 1;
  Runs runs_{1};
  Matrix h_;
};

}  // namespace sacpp::detail
