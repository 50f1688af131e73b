#pragma once

#include <cmath>
#include <vector>

#include "sacpp/kernels/leverage.hpp"
#include "sacpp/solvers/newton.hpp"
#include "sacpp/summaries/reservoir.hpp"

namespace sacpp {

/// The fate of one block's rows: which are kept, and what the others leave behind.
struct Sifting {
  Design design;
  fields::Terms terms;
  Array priorities;
  Array removed;           ///< Each row's weight before, less its weight after.
  std::vector<int> picks;  ///< The rows kept.
  Matrix notes;            ///< Their notes, at the top.
};

/// Picks each row with its chance, by systematic sampling: whenever the running sum of chances
/// passes a whole number. Spreading the picks out cancels most of the noise when neighbours are
/// alike, as in a sorted file. The sum restarts at random every few picks, so that no cycle in the
/// rows can lock on to it.
inline void pick_spread_out(Array& chances, Random& random, std::vector<int>& picks) {
  for (double& chance : chances) chance = chance < 1 ? std::max(chance, 0.0) : 1;
  const auto rows = static_cast<int>(chances.size());
  const int run = static_cast<int>(rows / std::max(1.0, chances.sum() / 6)) + 1;
  constexpr unsigned point = 52;  // The sum is in fixed point.
  picks.resize(rows);
  std::uint64_t count = 0;
  for (int first = 0; first < rows; first += run) {
    std::uint64_t passed = random() >> (64 - point);
    for (int i = first, last = std::min(first + run, rows); i < last; ++i) {
      passed += static_cast<std::int64_t>(chances[i] * 0x1p52);
      picks[count] = i;
      count += passed >> point;
      passed &= (std::uint64_t{1} << point) - 1;
    }
  }
  picks.resize(count);
}

/// A fit to the rows so far. It decides how likely each row is to be kept, and rows that are not
/// are replaced by their loss's quadratic expansion here.
template <class Field>
class Anchor {
 public:
  Anchor() = default;

  /// Sets the odds so that about `keep` of the problem's rows, a reservoir's pages, are kept.
  Anchor(const Field& field, const Problem& problem, const Vector& theta, Index keep)
      : coordinates_(problem.coordinates), point_(problem.point(field, theta)) {
    if constexpr (is_regression) leverage_ = Leverage(problem.moments / problem.weight);
    Array bases(problem.rows.rows());
    Array concerns(problem.rows.rows());
    const auto add = [&](Accumulator<WeightedSum>& into, const Block& block, Index index) {
      const Index first = index * block_rows(block.cols());
      coordinates_.design(block, into.design);
      field.expand(into.design, point_, into.terms);

      Array base = row_weights(block);
      concerns.segment(first, block.rows()) = field.concern(into.terms, point_);
      into.sum.weight += (base * concerns.segment(first, block.rows())).sum();
      if constexpr (is_regression) {
        leverage_.score(into.design, base);
        block.weigh(base);
      }
      bases.segment(first, block.rows()) = base;
    };
    const double total = problem.rows.reduce(Accumulator<WeightedSum>(), add).sum.weight;
    concern_unit_ = 1 / std::max(total / problem.weight, 1e-30);
    odds_ = odds_keeping(bases * (least_concern + concern_unit_ * concerns), keep);
  }

  const Coordinates& coordinates() const { return coordinates_; }
  const fields::Point& point() const { return point_; }

  /// Moves by a short step, and halves every row's chance.
  void advance(const Vector& step) {
    point_.theta += step;
    odds_ /= 2;
  }

  /// Expands the block's rows and gives each its chance of being kept, which may be above 1. False
  /// if some are not finite, or lie so far outside the rows seen that the coordinates cannot hold
  /// them.
  bool assess(const Field& field, const Block& block, Sifting& out) const {
    coordinates_.design(block, out.design);
    field.expand(out.design, point_, out.terms);

    const auto chances = odds_ * (least_concern + concern_unit_ * field.concern(out.terms, point_));
    if constexpr (is_regression) {
      leverage_.score(out.design, out.priorities);
      out.priorities *= chances;
    } else {
      out.priorities = chances;
    }
    const double response = Field::degree == 1 ? out.terms.residual.abs().sum() : 0;
    const bool held = out.priorities.sum() / odds_ + response < 1e60;
    block.weigh(out.priorities);
    return held;
  }

  /// Keeps each assessed row with its chance, and divides its weight by that chance, so that every
  /// weighted sum stays unbiased. `note(i, which)` is a row's note so far.
  template <class Note>
  static void draw(const Block& block, const Note& note, double witness, Random random,
                   Sifting& out) {
    pick_spread_out(out.priorities, random, out.picks);
    out.removed = row_weights(block);
    out.notes.resize(block.rows(), Reservoir::notes);
    Index at = 0;
    for (const int i : out.picks) {
      const double growth = 1 / out.priorities[i];
      const double before = out.removed[i];
      const double after = before * growth;
      const double added = after * (after - before);
      const double exposure = note(i, Reservoir::exposure) * growth + added;
      out.notes(at, Reservoir::weight) = after;
      out.notes(at, Reservoir::exposure) = exposure;
      out.notes(at, Reservoir::witness) =
          random.uniform() * exposure <= added ? witness : note(i, Reservoir::witness);
      out.notes(at++, Reservoir::position) = note(i, Reservoir::position);
      out.removed[i] -= after;
    }
    if constexpr (Field::response == Response::label) {
      // Rows fitted with certainty leave nothing, or their noise would steer a separated fit.
      for (Index i = 0; i < block.rows(); ++i) {
        out.removed[i] = std::abs(out.terms.slope[i]) > 1e-9 ? out.removed[i] : 0;
      }
    }
  }

  bool is_for(Index columns, bool intercept) const {
    return coordinates_.is_for(columns, Field::response, intercept) &&
           point_.theta.size() == coordinates_.size() &&
           (!is_regression || leverage_.size() == coordinates_.size());
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("coordinates", coordinates_)("point", point_)("leverage", leverage_)(
        "concern_unit", concern_unit_)("odds", odds_);
  }

 private:
  static constexpr bool is_regression = Field::response != Response::none;

  /// Every row keeps some chance, in case the fit moves far from this anchor.
  static constexpr double least_concern = 0.5;

  /// Solves sum min(1, odds * priority) = keep by Newton's method, which rises to the root.
  static double odds_keeping(const Array& priorities, Index keep) {
    const auto target = static_cast<double>(keep);
    double odds = target / priorities.sum();
    for (int step = 0; step < 30; ++step) {
      const double expected = (odds * priorities).min(1.0).sum();
      if (!(expected < 0.98 * target)) break;
      odds += (target - expected) / (odds * priorities < 1).select(priorities, 0.0).sum();
    }
    return odds;
  }

  Coordinates coordinates_;
  fields::Point point_;
  Leverage leverage_;
  double concern_unit_ = 1;
  double odds_ = 1;
};

}  // namespace sacpp
