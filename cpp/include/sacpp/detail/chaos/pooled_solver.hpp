#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/pooled_model.hpp"
#include "sacpp/detail/roots/local_solver.hpp"

namespace sacpp::detail {

/// The one shift of `draws.base` that brings the mean of H over all the draws to zero.
inline Linearization common_shift(KeptDraws& draws, const Vector& start) {
  LocalSolver solver(Bounds(), 1);
  solver.tolerance = LocalSolver::near_enough;
  Linearization& model = solver.models[0];
  model.restart(start, default_steps(start));
  solver.centre(draws, {0});
  model.search.failed = !model.field.is_finite();
  if (!model.search.failed) solver.solve(draws, {0});
  return std::move(model);
}

/// Solves for theta(w) on all the kept draws at once, by Fisher's scoring. Each round regresses
///
///   z_i = theta(w_i) - A(w_i)^-1 (the mean of H at point i)
///
/// on the terms, and moves theta towards that fit. At the end, the fit solves the estimating
/// equation sum_i weight_i B(w_i) A(w_i)^-1 H_i = 0.
class PooledSolver {
 public:
  std::vector<Terms> terms;  ///< Of each entry of theta.
  std::vector<Tails> tails;
  double linear_range = 0;  ///< Of one draw, or 0 if the scoring found no regular root.
  bool met_atom = false;    ///< The root that is common to all w lies at an atom of the draws.

  /// What to do then. Where theta(w) varies, it climbs from atom to atom, and the fit is a smooth
  /// curve through those stairs.
  enum class AtAtom : std::uint8_t { stop, smooth };

  /// `exact`: the draws have no noise. `fixed`: the terms to fit, if they are not to be chosen.
  PooledSolver(const LearnerSetup& setup, KeptDraws& draws, bool exact, const Terms& fixed,
               AtAtom at_atom = AtAtom::stop)
      : terms(draws.shape().theta, fixed),
        inputs_(setup.inputs),
        draws_(draws),
        table_(setup.inputs),
        model_(inputs_, draws, table_, exact),
        fixed_(fixed),
        exact_(exact) {
    table_.move_to(draws.w);
    if (!start(setup.first_series(entries()), at_atom) || !converge() || !model_.measure_range())
      return;
    linear_range = model_.linear_range();
    tails = model_.conclude();
  }

  /// The last z, as of one draw. Empty if the draws have no common root.
  const PointValues& values() const { return model_.values; }
  const Array& weights(Index entry) const { return model_.weights(entry); }

 private:
  Index entries() const { return draws_.shape().theta; }

  bool start(const Series& first, AtAtom at_atom) {
    Vector shift(entries());
    draws_.base = first.at(table_);
    for (Index j = 0; j < entries(); ++j) {
      shift[j] = first.coefficients(0, j);
      for (Index i = 0; i < draws_.points(); ++i) draws_.base(i, j) -= shift[j];
    }
    const Linearization root = common_shift(draws_, shift);
    if (root.search.failed) return false;
    const Vector deviations = model_.start_at(root);
    met_atom = root.search.any_jump();
    if (met_atom && at_atom == AtAtom::stop) return false;
    if (!met_atom) {
      model_.measure_slope(false, terms);
      if (!model_.has_steps()) return true;
    }
    // A jump has no slope to give a deviation.
    fit_own_roots(root.theta, met_atom ? Vector(default_steps(root.theta).diagonal()) : deviations);
    const Linearization again = common_shift(draws_, Vector::Zero(entries()));
    if (!again.search.failed) model_.start_at(again);
    return !(met_atom && (again.search.failed || again.search.any_jump()));
  }

  /// An indicator says only on which side of theta a draw lies, so scoring is slow to find a
  /// theta(w) that varies far more than the noise. But each draw has a root of its own. This finds
  /// those of the first points, entry by entry from a common root. Their regression becomes the
  /// draws' `base`, and a model of their spread around it their `unit`.
  void fit_own_roots(const Vector& root, const Vector& deviations) {
    constexpr int most_evaluations = 24;  // They find a root to a thousandth of its deviation.
    const Index count = std::min(draws_.points(), RoughFit::most_points(inputs_));
    const Array ones = Array::Constant(count, 1);
    Matrix theta(count, entries());
    Matrix h;
    for (Index j = 0; j < entries(); ++j) std::fill_n(&theta(0, j), count, root[j]);
    for (Index j = 0; j < entries(); ++j) {
      std::vector<Bracket> brackets;
      brackets.reserve(count);
      for (bool open = true; std::exchange(open, false);) {
        const Matrix means = draws_.means_at(theta, h);
        for (Index i = 0; i < count; ++i) {
          if (i == length(brackets)) {
            brackets.emplace_back(root[j], SampleMean{means(i, j)}, deviations[j],
                                  Bracket::Settings{-infinity, infinity, 0, most_evaluations});
          } else if (!brackets[i].done()) {
            brackets[i].tell({means(i, j)});
          }
          theta(i, j) = brackets[i].done() ? brackets[i].answer() : brackets[i].next();
          open = open || !brackets[i].done();
        }
      }
      const RoughFit fit(inputs_, draws_.w, draws_.importance, first_indices(count),
                         column_of(theta, j), ones);
      set_column(draws_.base, j, fit.series.at(table_).data());
      const Array spread =
          ScaleModel(inputs_, draws_.w, draws_.importance, fit.residuals, ones).at(table_);
      for (Index i = 0; i < draws_.points(); ++i)
        draws_.unit(i, j) = spread[i] != 0 ? std::abs(spread[i]) : 1;
    }
  }

  /// Scores until the move is within the noise, twice in a row if the noise has a model to settle.
  ///
  /// An indicator's z jumps as theta passes a draw, and a move may stall there. The z from both
  /// sides are then mixed so as to give the shortest move, as in Wolfe's conjugate subgradients.
  /// That gives such a draw the fraction which the equation needs.
  bool converge() {
    // The shape of an indicator's slope, and then the terms, stop changing, lest they cycle.
    constexpr int least_reshapings = 3;
    constexpr int most_reshapings = 6;
    constexpr int pruned_rounds = 12;
    constexpr int most_rounds = 48;
    constexpr double stalled = 0.4;  // The length of a step that was halved twice, or more.
    Matrix& mixed = model_.values.value;
    Matrix move;
    double length = 1;
    for (int round = 0, near = 0, reshapings = 0; round < most_rounds; ++round) {
      const bool is_shaped = !model_.has_steps() || reshapings >= least_reshapings;
      const bool mixes = model_.has_steps() && length < stalled && (is_shaped || near == 0);
      const bool settled = mixes || model_.measure_slope(reshapings++ < most_reshapings, terms);
      const Matrix steps = model_.newton_steps(model_.theta);
      if (!all_finite(steps)) return false;
      if (!mixes) model_.measure_noise(steps);
      const Matrix z = plus(model_.theta, 1, steps);
      const Matrix next = move_to_fit(z, mixes, round < pruned_rounds);
      if (mixes) {
        move *= 1 - length;
        const Matrix gap = plus(next, -1, move);
        const double squared_gap = model_.inner(gap, gap);
        const double share =
            squared_gap > 0 ? std::clamp(-model_.inner(move, gap) / squared_gap, 0.0, 1.0) : 1;
        move = plus(move, share, gap);
        mixed = plus(mixed, share, plus(z, -1, mixed));
      } else {
        move = next;
        mixed = z;
      }
      near = settled && is_within_noise(move) ? near + 1 : 0;
      if (near >= (exact_ ? 1 : 2) && is_shaped) return true;
      length = step_length(move, steps, mixes);
      model_.theta = plus(model_.theta, length, move);
    }
    return false;
  }

  static Matrix plus(Matrix a, double factor, const Matrix& b) {
    kernel.add_scaled(factor, b.data(), a.data(), a.size());
    return a;
  }

  /// From theta to the regression of z, on the `same_terms` as before or on those that it chooses.
  Matrix move_to_fit(const Matrix& z, bool same_terms, bool prunes) {
    Matrix move = plus(z, -1, model_.theta);
    for (Index j = 0; j < entries(); ++j) {
      SparseFit::Settings settings = SparseFit::Settings::for_terms(same_terms ? terms[j] : fixed_);
      if (exact_) settings.noise = 0;
      settings.prunes = prunes;
      settings.wary = !exact_;
      const SparseFit fit(inputs_, table_, column_of(z, j), model_.weights(j), draws_.importance,
                          terms[j], settings);
      terms[j] = fit.chosen();
      kernel.add_scaled(-1, fit.residuals().data(), &move(0, j), move.rows());
    }
    return move;
  }

  /// Whether the square of a move is under half of that of the fit's own error.
  bool is_within_noise(const Matrix& move) const {
    Index count = 0;
    for (const Terms& own : terms) count += length(own);
    return 2 * model_.inner(move, move) <= static_cast<double>(count);
  }

  /// The multiple of a move at which the steps' pull along it has fallen by half or more. Where
  /// smooth steps double in their squares, theta has gone too far: past a pole, perhaps. Only an
  /// indicator's steps fall short, since they are bounded, and they end past the jump that stalls.
  /// A move that drops a term is pulled back by the residuals, which does not count.
  double step_length(const Matrix& move, const Matrix& steps, bool mixed) {
    constexpr int most_evaluations = 6;
    const bool stepped = model_.has_steps();
    const double first = model_.inner(move, move);
    const double of_residuals = mixed ? 0 : model_.inner(move, steps) - first;
    const double most_squares = stepped ? infinity : 2 * model_.inner(steps, steps);
    double low = 0, high = infinity, length = 1;
    for (int k = 0; k < most_evaluations; ++k) {
      const Matrix there = model_.newton_steps(plus(model_.theta, length, move));
      const double pull = model_.inner(there, there) <= most_squares
                              ? model_.inner(move, there) - of_residuals
                              : -infinity;
      if (pull >= -first / 2 && (pull <= first / 2 || (length == 1 && !stepped))) return length;
      (pull > 0 ? low : high) = length;
      length = high < infinity ? (low + high) / 2 : 2 * length;
    }
    return stepped && high < infinity ? high : low;
  }

  const Inputs& inputs_;
  KeptDraws& draws_;
  TermValues table_;
  PooledModel model_;
  const Terms& fixed_;
  bool exact_;
};

}  // namespace sacpp::detail
