#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "sacpp/detail/roots/draws.hpp"
#include "sacpp/detail/roots/local_solver.hpp"
#include "sacpp/detail/roots/score_test.hpp"
#include "sacpp/detail/roots/verdict.hpp"

namespace sacpp::detail {

inline constexpr Index most_newton_size = 1000;  ///< Of theta. A slope costs its square a draw.
inline constexpr Index most_stored_values = 1 << 23;  ///< 64 MB of draws.

inline constexpr const char* no_root_note =
    "no root was found: the mean of the field does not change sign, or too few draws show it";

/// The root of the mean of H over stored draws, and what those draws say of it. It starts a
/// `PooledRoot`, which later blocks may join.
class SampleRoot {
 public:
  SampleRoot(const Bounds& bounds, Vector start)
      : solver(bounds, 1),
        estimate(projected(bounds, std::move(start))),
        steps(default_steps(estimate)) {
    require(estimate.size() <= most_newton_size, "theta can have at most ", most_newton_size,
            " entries unless a step is given, got ", estimate.size());
  }

  LocalSolver solver;
  Vector estimate;
  Matrix steps;                    ///< Of the differences.
  std::optional<PooledRoot> pool;  ///< Empty if there is no root.
  FieldTails tails;

  Linearization& model() { return solver.models[0]; }

  /// Measures a sample at a point, from these steps.
  void centre(CommonSample& sample, const Vector& theta, const Matrix& first_steps) {
    model().restart(theta, first_steps);
    solver.centre(sample, {0});
    if (!model().field.is_finite()) throw_not_finite(theta.data(), theta.size());
  }

  void forget() {
    pool.reset();
    tails = {};
    irregular_.clear();
    couplings_.resize(0, 0);
  }

  /// Takes a sample in the place of all earlier ones, and searches from their root.
  void solve(CommonSample& sample) {
    solver.settings.slack = Differentiator::tight_slack;  // Later steps are scaled from these.
    centre(sample, estimate, steps);
    solver.solve(sample, {0});
    forget();
    solver.centre(sample, {0});
    if (model().field.is_finite()) tails.add(solver.values());
    if (model().search.failed || !model().slope.known) return;
    pool.emplace(solver.bounds(), model(), static_cast<double>(sample.rows(0)));
    estimate = pool->estimate();
    steps = model().steps;
    solver.expect_jumps = model().search.any_jump();
  }

  /// Finds the entries for which the sandwich will not do, and returns how many they are.
  Index count_irregular(CommonSample& sample) {
    constexpr double known_slope = 24;  // An error of 20%, which Student's law can allow for.
    const Vector no_skewness = Vector::Zero(estimate.size());
    ScoreTest test(sample, solver.bounds(), model(), *pool, no_skewness);
    const Verdict verdict(*pool);
    if (estimate.size() > 1 && model().search.any_jump()) couplings_ = test.couplings();
    irregular_ = those(first_indices(estimate.size()), [&](Index j) {
      return test.applies(j) && (verdict.slope_size(j) < known_slope || !test.is_regular(j));
    });
    return static_cast<Index>(irregular_.size());
  }

  /// Gives those entries the intervals of the score test, which they keep whatever is pooled later.
  void invert_tests(CommonSample& sample, const Vector& row_skewness) {
    const Index size = estimate.size();
    const Vector skewness = pool->skewness(row_skewness);
    ScoreTest test(sample, solver.bounds(), model(), *pool, skewness);
    tested_.estimate = estimate;
    tested_.below = tested_.above = from_jumps_ = Vector::Zero(size);
    for (const Index j : irregular_) {
      for (const double sign : {-1, 1}) {
        const double error = (sign < 0 ? tested_.below : tested_.above)[j] =
            test.side_error(j, sign);
        if (!model().search.at_jump[j] || size == 1 || error == 0 || error == infinity) continue;
        const Vector effect = test.effect_of_jump(j, sign * z95 * error);
        for (Index k = 0; k < size; ++k)
          from_jumps_[k] = std::hypot(from_jumps_[k], effect[k] / z95);
      }
    }
  }

  /// The pool's estimate and errors, or the reason why the draws do not settle it. The noise is
  /// known on `dof` degrees of freedom.
  Root result(const Vector& row_skewness, double dof) const {
    if (!pool) return unsettled(no_root_note);
    Root root = pool->result(pool->skewness(row_skewness));
    for (const Index j : irregular_) {
      root.estimate[j] = tested_.estimate[j];
      // With entries held, the pool's errors also allow for their release.
      root.below[j] = std::max(tested_.below[j], root.at_bound ? root.below[j] : 0);
      root.above[j] = std::max(tested_.above[j], root.at_bound ? root.above[j] : 0);
    }
    for (Index j = 0; !irregular_.empty() && j < estimate.size(); ++j) {
      root.below[j] = std::hypot(root.below[j], from_jumps_[j]);
      root.above[j] = std::hypot(root.above[j], from_jumps_[j]);
    }
    root.take_longer_sides();
    Verdict(*pool).apply(tails, dof, irregular_, couplings_, root);
    return root;
  }

  Root unsettled(std::string note) const {
    Root root;
    root.estimate = estimate;
    root.give_up(std::move(note));
    return root;
  }

 private:
  Indices irregular_;
  Root tested_;        ///< Their estimates and errors.
  Vector from_jumps_;  ///< The error that each entry takes from those at jumps.
  Matrix couplings_;   ///< `ScoreTest::couplings`, if there are such.
};

}  // namespace sacpp::detail
