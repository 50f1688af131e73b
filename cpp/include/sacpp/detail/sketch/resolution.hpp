#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "sacpp/core/random.hpp"
#include "sacpp/detail/sketch/atoms.hpp"

namespace sacpp::detail {

/// How much weight one atom of a sketch may stand for, as a share of the whole. The unit is the
/// sampling error of a rank, sqrt(F (1 - F) / rows), so that the sketch's own error stays a
/// fraction of it.
class Resolution {
 public:
  /// About `budget` atoms cover the ranks far from every level.
  Resolution(std::vector<double> levels, double budget)
      : levels_(std::move(levels)), budget_(budget) {
    std::sort(levels_.data(), levels_.data() + levels_.size());
    for (const double level : levels_)
      least_variance_ = std::min(least_variance_, level * (1 - level));
  }

  const std::vector<double>& ascending_levels() const { return levels_; }

  double sampling_error(double share, double rows) const {
    return std::sqrt(std::max(share * (1 - share), least_variance_) / rows);
  }

  /// The least sampling error, as a share of some `rows`, that any stream which holds them can have
  /// at a level that falls at `share` of them. It is never above that of a median.
  ///
  /// Let level p of N rows fall at share s of these n. Then p N >= s n and (1 - p) N >= (1 - s) n,
  /// so the rank's variance N p (1 - p) is at least n s (1 - p), and at least n p (1 - s). The
  /// larger bound grows as p moves away from s, so only the nearest level on each side counts.
  double least_error(double share, double rows) const {
    const auto next = std::lower_bound(levels_.begin(), levels_.end(), share);
    double variance = 0.25;
    if (next != levels_.end()) variance = std::min(variance, *next * (1 - share));
    if (next != levels_.begin()) variance = std::min(variance, (1 - *std::prev(next)) * share);
    return std::sqrt(variance / rows);
  }

  /// The share allowed far from every level, which is where a drifting stream may move one to.
  /// Shares of sqrt(F (1 - F) / m) make pi sqrt(m) atoms if they are full, and about 5 sqrt(m) as
  /// they come.
  double coarsest(double share, double rows) const {
    constexpr double atoms_a_root = 5;
    return sampling_error(share,
                          std::min(rows / (fine * fine), std::pow(budget_ / atoms_a_root, 2)));
  }

  /// Between the levels and the far ranks, the share grows with the distance from a level.
  double allowed(double share, double rows) const {
    constexpr double atoms_to_a_level = 32;  // A level that drifts so far still finds a fine one.
    constexpr double most_refinement = 256;  // It bounds the atoms of an endless stream.
    const double coarse = coarsest(share, rows);
    const auto next = std::lower_bound(levels_.begin(), levels_.end(), share);
    double distance = next != levels_.end() ? *next - share : 1;
    if (next != levels_.begin()) distance = std::min(distance, share - *std::prev(next));
    const double finest = std::max(fine * sampling_error(share, rows), coarse / most_refinement);
    return std::min(std::max(distance / atoms_to_a_level, finest), coarse);
  }

  /// Joins neighbours as far as allowed. The survivor is drawn by weight, so ranks stay unbiased.
  void compress(Atoms& atoms, double rows, Random random) const {
    constexpr double atoms_for_each_limit = 16;  // Half of those to a level.
    if (atoms.empty()) return;
    const double total = total_weight(atoms);
    Atom* out = atoms.data();
    Atom open = *out;
    double passed = open.weight;
    double limit = 0;
    double renew_at = 0;
    for (std::size_t i = 1; i < atoms.size(); ++i) {
      if (passed >= renew_at) {
        limit = total * allowed((passed - open.weight) / total, rows);
        renew_at = passed + atoms_for_each_limit * limit;
      }
      const Atom next = atoms[i];
      passed += next.weight;
      *out = open;
      // Whether two join is unpredictable, so these are indices and not branches.
      const std::array weights{next.weight, open.weight + next.weight};
      const std::array values{open.value, next.value};
      const bool joins = weights[1] <= limit;
      out += static_cast<int>(!joins);
      open.weight = weights[static_cast<int>(joins)];
      open.value = values[static_cast<int>(random.uniform() * open.weight <= next.weight)];
    }
    *out = open;
    atoms.resize(out + 1 - atoms.data());
  }

 private:
  /// Of a sampling error, near a level. The sketch then adds about 1% to the variance.
  static constexpr double fine = 0.3;

  std::vector<double> levels_;
  double budget_;
  double least_variance_ = 0.25;
};

}  // namespace sacpp::detail
