#pragma once

#include <algorithm>
#include <vector>

#include "sacpp/core/random.hpp"
#include "sacpp/detail/data/reservoir.hpp"
#include "sacpp/detail/objective/derivatives.hpp"

namespace sacpp::detail {

/// Picks each row with its probability, which is first clipped to [0, 1], by systematic sampling:
/// whenever the running sum of probabilities passes a whole number. Spreading the picks out cancels
/// most of the noise when neighbours are alike, as in a sorted file.
/// The picks of clustered rows are `independent` instead, so that each cluster's noise is known.
inline void pick_systematically(Array& probabilities, Random& random, std::vector<int>& picks,
                                bool independent = false) {
  // The sum then restarts at random, so that no cycle in the rows can lock on to it.
  constexpr double picks_in_a_run = 6;
  constexpr unsigned point = 52;                                     // The sum is in fixed point.
  for (double& p : probabilities) p = p < 1 ? std::max(p, 0.0) : 1;  // NaN becomes 1.
  const auto rows = static_cast<int>(probabilities.size());
  const int run =
      independent
          ? 1
          : static_cast<int>(rows / std::max(1.0, probabilities.sum() / picks_in_a_run)) + 1;
  picks.resize(rows);
  std::uint64_t count = 0;
  for (int first = 0; first < rows; first += run) {
    std::uint64_t passed = random() >> (64 - point);
    for (int i = first, last = std::min(first + run, rows); i < last; ++i) {
      passed += static_cast<std::int64_t>(probabilities[i] * 0x1p52);
      picks[count] = i;
      count += passed >> point;
      passed &= (std::uint64_t{1} << point) - 1;
    }
  }
  picks.resize(count);
}

/// Once there are many expansion points, keeps those that rows name, and the last.
inline void drop_unused_points(Reservoir& rows, std::vector<ExpansionPoint>& points) {
  constexpr std::size_t many = 64;
  if (points.size() < many) return;
  std::vector<double> renumbered(points.size(), -1);
  std::vector<ExpansionPoint> used;
  for (Index k = 0; k < rows.page_count(); ++k) {
    for (Index i = 0; i < rows.page(k).rows(); ++i) {
      if (rows.note(k, Reservoir::weight_variance)[i] == 0) continue;
      double& number = rows.note(k, Reservoir::expansion_point)[i];
      const auto old = static_cast<std::size_t>(number);
      if (renumbered[old] < 0) {
        renumbered[old] = static_cast<double>(used.size());
        used.push_back(points[old]);
      }
      number = renumbered[old];
    }
  }
  used.push_back(points.back());
  points = std::move(used);
}

/// The fate of one block's rows in a thinning.
struct Thinning {
  Derivatives derivatives;  ///< At the expansion point.
  Array probabilities;      ///< Of being kept.
  Array scores;
  std::vector<int> picks;  ///< The rows kept.
  Matrix notes;            ///< Their notes, at the top.
  Array removed;           ///< Each row's weight before, less its weight after.

  /// Keeps each row with its probability p, and makes its weight w / p, so that every weighted sum
  /// stays unbiased (Horvitz and Thompson). That adds w^2 (1 - p) / p to the weight's variance,
  /// which the survivors estimate by (w / p)^2 (1 - p). Their earlier estimates, too, are divided
  /// by p to stand for the rows dropped. `note(i, which)` is a row's note so far, and `point`
  /// numbers this thinning's expansion point.
  template <class Note>
  void draw(const Block& block, const Note& note, double point, Random random) {
    pick_systematically(probabilities, random, picks, block.clusters != nullptr);
    removed = block.row_weights();
    notes.resize(block.rows(), Reservoir::notes);
    Index at = 0;
    for (const int i : picks) {
      const double growth = 1 / probabilities[i];
      const double after = removed[i] * growth;
      const double added = after * (after - removed[i]);
      const double variance = note(i, Reservoir::weight_variance) * growth + added;
      notes(at, Reservoir::weight) = after;
      notes(at, Reservoir::own_weight) = note(i, Reservoir::own_weight);
      notes(at, Reservoir::weight_variance) = variance;
      notes(at, Reservoir::expansion_point) =
          random.uniform() * variance <= added ? point : note(i, Reservoir::expansion_point);
      notes(at++, Reservoir::position) = note(i, Reservoir::position);
      removed[i] -= after;
    }
  }
};

}  // namespace sacpp::detail
