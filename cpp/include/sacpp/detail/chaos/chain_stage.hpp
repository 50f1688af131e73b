#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/bounds_fit.hpp"
#include "sacpp/detail/chaos/inner_solver.hpp"
#include "sacpp/detail/roots/chains.hpp"

namespace sacpp::detail {

/// The stored paths of chains that theta does not move, so that an evaluation costs no draws.
class PathSample final : public CommonSample {
 public:
  PathSample(const Field& field, const Shape& shape, Runs paths)
      : CommonSample(shape), stored_(field, shape, std::move(paths)) {}

  Index rows(Index group) const override { return stored_.rows(group); }
  const double* draws(Index group) const override { return stored_.draws(group); }
  bool is_serial() const override { return true; }

  void evaluate(const Indices& groups, const Matrix& theta, bool central, Matrix& h) override {
    stored_.evaluate(groups, theta, central, h);
  }

 private:
  StoredSample stored_;
};

/// Takes the inner samples of a stage from Markov chains, one at each point.
struct StageChains {
  RowMatrix states;    ///< Where the last chains ended.
  bool moved = false;  ///< Whether theta has been seen to move a chain.

  /// A chain that has mixed is 20 autocorrelation times long or more. A burn-in of a quarter of
  /// that leaves exp(-10) of its start.
  static Count burn_in(Count steps) { return steps / 4; }

  /// The draws that a chain of so many steps needs. If theta moves it, each evaluation runs it
  /// again: for a search, and twice for each entry's slope.
  Count cost(Count steps, const Shape& shape) const {
    return moved ? (burn_in(steps) + steps) * (2 + 2 * shape.theta) : 2 * burn_in(steps) + steps;
  }

  /// Solves a sample at each of `points`, within a budget. Returns the draws spent.
  Count run(const LearnerSetup& setup, const Shape& shape, const RootProblem& problem,
            const Indices& points, std::uint64_t seed, Count budget, Stage& stage) {
    const ChainRun run{burn_in(stage.sample_size), stage.sample_size, seed};
    RowMatrix w(length(points), shape.w);
    for (Index k = 0; k < w.rows(); ++k) copy_rows(stage.w, points[k], w, k);
    RowMatrix x = first_states(states.size() > 0 ? states : setup.options.x0, w.rows());
    const RidgedField field(problem.field, stage.forecast.ridge);
    Count spent = 0;
    if (moved) {
      ChainSample sample(field, *problem.transition, shape, x, w, run, budget);
      try {
        InnerSolver(setup, sample, points, stage).run();
      } catch (const OutOfDraws&) {
        return sample.spent();
      }
      spent = sample.spent();
      x = sample.states();
    } else {
      const RowMatrix theta = forecasts(setup, points, stage, 0);
      const Count agreed = steps_in_lockstep(*problem.transition, run, w, x, theta,
                                             forecasts(setup, points, stage, 1));
      moved = agreed < run.burn_in;
      if (moved) return 2 * (agreed + 1) * w.rows();
      const auto steps = static_cast<Index>(run.steps);
      RowMatrix paths(w.rows() * steps, shape.x);
      run_chains(
          *problem.transition, {0, run.steps, scramble(seed)}, w, x,
          [&]() -> const RowMatrix& { return theta; },
          [&](Count t) {
            for (Index k = 0; k < w.rows(); ++k) copy_rows(x, k, paths, k * steps + t);
          });
      Runs runs(points.size());
      for (Index k = 0; k < w.rows(); ++k)
        runs[k] = {nullptr, &w(k, 0), &paths(k * steps, 0), steps};
      PathSample sample(field, shape, std::move(runs));
      InnerSolver(setup, sample, points, stage).run();
      spent = cost(run.steps, shape) * w.rows();
    }
    for (const Index k : points) stage.points[k].taken += stage.sample_size;
    if (stage.linear_range(0.5) > 0) states = std::move(x);
    return spent;
  }

 private:
  /// The forecast at the points, moved by so many `default_steps`, up and down in turn.
  static RowMatrix forecasts(const LearnerSetup& setup, const Indices& points, const Stage& stage,
                             double steps) {
    RowMatrix all(length(points), stage.forecast.theta.cols());
    Vector theta(all.cols());
    for (Index k = 0; k < all.rows(); ++k) {
      for (Index j = 0; j < all.cols(); ++j) theta[j] = stage.forecast.theta(points[k], j);
      const Matrix step = default_steps(theta);
      for (Index j = 0; j < all.cols(); ++j) theta[j] += (k % 2 == 0 ? steps : -steps) * step(j, j);
      project(setup.box(), theta);
      std::copy_n(theta.data(), all.cols(), &all(k, 0));
    }
    return all;
  }

  /// Runs the burn-in at two thetas with the same noise, until the states differ.
  static Count steps_in_lockstep(Transition& transition, const ChainRun& run, const RowMatrix& w,
                                 RowMatrix& x, const RowMatrix& theta, const RowMatrix& other) {
    for (Count t = 0; t < run.burn_in; ++t) {
      poll_interrupt();
      RowMatrix twin = x;
      transition.advance(Random(run.seed, t)(), theta, w, x);
      require_finite_rows(x, "the states that transition returns");
      transition.advance(Random(run.seed, t)(), other, w, twin);
      if (!std::equal(x.data(), x.data() + x.size(), twin.data())) return t;
    }
    return run.burn_in;
  }
};

}  // namespace sacpp::detail
