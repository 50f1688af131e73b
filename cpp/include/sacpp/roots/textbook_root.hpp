#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "sacpp/roots/newton_root.hpp"
#include "sacpp/roots/recursion.hpp"

namespace sacpp {

/// `find_root` by the Robbins-Monro recursion, plain or averaged. At the end, the last draws are
/// solved for their own root, which shows the slope and whether the recursion got there.
class TextbookRoot {
 public:
  TextbookRoot(const RootProblem& problem, const RootOptions& options, Count budget)
      : problem_(problem),
        options_(options),
        budget_(budget),
        pilot_(problem, options,
               problem.transition != nullptr ? std::max<Count>(budget / 4, 1) : budget) {}

  Root run() {
    if (problem_.transition != nullptr) {
      follow_chains();
    } else {
      follow_draws();
    }
    root_.trace.add(root_.n_draws, root_.estimate, root_.std_error);
    return std::move(root_);
  }

 private:
  static constexpr Index checked_values = 1 << 20;
  static constexpr Index checked_rows = 1 << 16;

  void record() {
    root_.estimate = recursion_.solver().estimate();
    root_.std_error.setConstant(shape_.theta, undefined);
    root_.restarts = recursion_.restarts();
    root_.trace.add(root_.n_draws, root_.estimate, root_.std_error);
  }

  void begin(const Shape& shape) {
    shape_ = shape;
    Vector start = options_.start(shape.theta);
    project(options_.bounds, start);
    recursion_ = Recursion(options_, std::move(start), options_.bounds);
  }

  void follow_draws() {
    DrawSource& source = pilot_.source();
    if (options_.scales_itself()) {
      if (!pilot_.pilot(std::max<Count>(budget_ / 4, 1)) || source.spent() == budget_) {
        root_ = pilot_.result();
        return;
      }
      shape_ = source.shape();
      const double memory =
          2 * static_cast<double>(shape_.theta * source.spent()) /
          std::clamp(pilot_.pool().support(), 1.0, static_cast<double>(source.spent()));
      recursion_ = Recursion::scaled(options_, pilot_.pool().estimate(), options_.bounds, memory,
                                     pilot_.pool().inverse());
    }
    const Count unused = root_.n_draws = source.spent();
    RowMatrix last;
    while (source.spent() < budget_) {
      const Index most =
          std::clamp<Index>(checked_values / (source.shape().stride() + 1), 64, 8192);
      const Draws draws =
          source.draw(std::min<Count>(budget_ - source.spent(), shape_.theta == 0 ? 1024 : most));
      if (shape_.theta == 0) begin(source.shape());
      if (last.size() == 0)
        last.resize(std::min({budget_ - unused, checked_rows,
                              4 * checked_values / (draws.cols + shape_.theta)}),
                    draws.cols);
      const Index kept = std::min<Count>(draws.rows, source.spent() - (budget_ - last.rows()));
      if (kept > 0)
        last.middleRows(last.rows() - (budget_ - source.spent()) - kept, kept) =
            draws.values().bottomRows(kept);
      for (Index first = 0, rows = 0; first < draws.rows; first += rows) {
        rows = std::min<Count>(draws.rows - first, std::max<Count>(next_mark_ - root_.n_draws, 1));
        recursion_.take(problem_.field, shape_, draws.data + first * draws.cols, rows);
        if ((root_.n_draws += rows) >= next_mark_) mark();
      }
    }
    record();
    check(last, static_cast<double>(budget_ - unused - recursion_.clock().filled));
  }

  /// Records the trace at 1, 2, ..., 99, 100, 110, ..., 990, 1000, 1100, ... draws.
  void mark() {
    record();
    Count unit = 1;
    while (100 * unit <= root_.n_draws) unit *= 10;
    next_mark_ = (root_.n_draws / unit + 1) * unit;
  }

  void check(const RowMatrix& last, double draws) {
    if (shape_.theta > 200 || recursion_.solver().steps() == 0 || last.rows() < 2) {
      root_.note =
          "convergence was not checked: the draws are too few, or theta has over 200 entries";
      return take_batch_errors();
    }
    StoredTrial trial(problem_.field, shape_, {{nullptr, nullptr, last.data(), last.rows()}});
    LocalSolver solver(Limits(options_.bounds, shape_.theta));
    solver.settings = {3, 1.4, false};
    solver.models.resize(1);
    Linearization& model = solver.models[0];
    model.restart(root_.estimate, blind_probes(root_.estimate));
    solver.centre(trial, {0});
    if (all_finite(model.mean)) solver.solve(trial, {0});
    if (model.failed || !model.sloped)
      return root_.give_up("the last draws have no root near the estimate");
    const Vector own_root = model.theta - model.inverse * model.controlled;
    const Vector own_error = sandwich(model.inverse, model.covariance);
    const auto rows = static_cast<double>(last.rows());
    root_.dof = std::max(model.support.minCoeff() / 2, 1.0);
    if (options_.method == Method::sgd) {
      root_.std_error = spread_of_iterate(model, rows);
    } else {
      prefer_batch_errors(own_error * std::sqrt(rows / draws), model);
    }
    const Array allowed =
        4 * (root_.std_error.array().square() + own_error.array().square()).sqrt();
    root_.converged = all_finite(allowed) && ((root_.estimate - own_root).array().abs() <=
                                              allowed + 1e-7 * own_root.array().abs())
                                                 .all();
    if (model.any(Bracket::bound)) {
      root_.give_up("the field has no root within the bounds");
      root_.at_bound = true;
    } else if (!root_.converged) {
      root_.give_up(
          "the recursion has not reached the root: change step, or use method=\"newton\"");
    }
  }

  void take_batch_errors() {
    if (recursion_.solver().average().empty()) return;
    const StandardErrors errors = recursion_.solver().average().std_error();
    root_.std_error = errors.values;
    root_.dof = errors.dof;
  }

  /// The sandwich is the more precise, but knows nothing of a slow start, atoms or quasi-random
  /// draws.
  void prefer_batch_errors(const Vector& sandwich_errors, const Linearization& model) {
    const double dof = root_.dof;
    root_.std_error = sandwich_errors;
    take_batch_errors();
    if (options_.noise > 0 || model.any_pinned() ||
        (root_.std_error.array() > 1.7 * sandwich_errors.array()).any())
      return;
    root_.std_error = sandwich_errors;
    root_.dof = dof;
  }

  /// The stationary variance V = A V A' + step^2 Cov(H) of the linearised recursion, by doubling.
  Vector spread_of_iterate(const Linearization& model, double rows) const {
    const PowerStep schedule = options_.step.value_or(PowerStep());
    const auto t = static_cast<double>(recursion_.solver().steps());
    const double step = schedule(t);
    const auto batch = static_cast<double>(options_.batch(recursion_.solver().steps()));
    Matrix variance = step * step * rows / batch * model.covariance;
    Matrix decay = -step * model.slope();
    decay.diagonal().array() += 1 + (schedule.exponent() + options_.batch.exponent()) / (2 * t);
    model.mask(decay);
    for (double span = 1; span < 4 * t; span *= 2) {
      variance += decay * variance * decay.transpose();
      decay = decay * decay;
    }
    if (!(decay.diagonal().cwiseAbs().maxCoeff() < 0.7)) variance.diagonal().setConstant(infinity);
    return variance.diagonal().cwiseSqrt();
  }

  /// Each step moves the block of chains once, and takes it as its batch.
  void follow_chains() {
    RootOptions options = options_;
    RowMatrix states =
        first_states(options.x0, options.x0.rows() > 1 ? options.x0.rows() : options.batch(1));
    std::optional<Root> piloted;
    if (options.scales_itself()) {
      root_ = *(piloted = pilot_.run());
      if (!root_.converged) return;
      states = pilot_.states();
    }
    require(states.rows() <= budget_, "n_draws must be at least the number of chains, ",
            states.rows());
    shape_ = shape_with({}, Draws(states), states.rows(), problem_.field, options);
    options.batch = PowerGrowth(static_cast<double>(states.rows()), 0);
    Vector start = piloted ? root_.estimate : options.start(shape_.theta);
    project(options.bounds, start);
    recursion_ = piloted
                     ? Recursion::scaled(
                           options, start, options.bounds,
                           static_cast<double>(std::max(root_.n_draws / 512, 4 * states.rows())),
                           pilot_.pool().inverse())
                     : Recursion(options, start, options.bounds);
    IterateAverage drift;
    for (const RowMatrix w(1, 0); root_.n_draws + states.rows() <= budget_;) {
      poll_interrupt();
      const RowMatrix theta = recursion_.solver().theta().transpose();
      problem_.transition->advance(stream_seed(options.seed, SeedFamily::chains, root_.n_draws),
                                   theta, w, states);
      require_finite_rows(states, "the states that transition returns");
      recursion_.take(problem_.field, shape_, states.data(), states.rows());
      if ((root_.n_draws += states.rows()) >= next_mark_) mark();
      problem_.report(states.rows());
      if (2 * root_.n_draws > budget_) drift.add(recursion_.last_field().colwise().mean());
    }
    record();
    take_batch_errors();
    if (piloted) {
      root_.std_error = piloted->std_error / std::sqrt(3.0);
      root_.dof = piloted->dof;
    }
    root_.converged = !drift.empty() &&
                      (drift.mean().array().abs() <= 4 * drift.std_error().values.array()).all();
    if (!root_.converged)
      root_.give_up("the field's mean is not yet zero: change step, or use method=\"newton\"");
  }

  const RootProblem& problem_;
  const RootOptions& options_;
  Count budget_;
  NewtonRoot pilot_;
  Shape shape_;
  Recursion recursion_;
  Root root_;
  Count next_mark_ = 1;
};

}  // namespace sacpp
