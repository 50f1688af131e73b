#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#include "sacpp/detail/data/block.hpp"
#include "sacpp/detail/sketch/atoms.hpp"
#include "sacpp/detail/sketch/binning.hpp"

namespace sacpp::detail {

/// Turns values into a few sorted atoms without sorting them. One pass counts them into bins; a bin
/// becomes its least and greatest value, with half its weight each, so ties stay exact. Bins that
/// `too_coarse(weight below, weight)` rejects are treated again in the same way.
class Condenser {
 public:
  using Test = std::function<bool(double, double)>;

  /// Appends the atoms of a block of one column. If it is too long to sort, they need not be
  /// finite, and any that is not leaves `out` as it was.
  static void run(const Block& column, const Test& too_coarse, Atoms& out) {
    Condenser(too_coarse, out).split(column.values.data(), column.weights, column.rows(), 0, 0);
  }

 private:
  static constexpr Index sorted_at_once = 96;  // Fewer values are quicker to sort than to bin.
  static constexpr int deepest = 8;            // Only values spread over many octaves get here.

  Condenser(const Test& too_coarse, Atoms& out) : too_coarse_(too_coarse), out_(out) {}

  void sort(const double* values, const double* weights, Index count) {
    sorted_.resize(count);
    for (Index i = 0; i < count; ++i) sorted_[i] = {values[i], weights != nullptr ? weights[i] : 1};
    std::sort(sorted_.begin(), sorted_.end());
    for (const Atom& atom : sorted_) append_atom(out_, atom.value, atom.weight);
  }

  /// What fell in each bin, in separate arrays so that more of it fits the first-level cache.
  struct Tallies {
    Eigen::Array2Xd extremes;  ///< The greatest value, and minus the least.
    std::vector<std::uint32_t> counts;
    std::vector<double> weights;
    bool finite;

    Tallies(const Binning& binning, const double* values, const double* row_weights, Index count)
        : extremes(Eigen::Array2Xd::Constant(2, binning.size(), -infinity)),
          counts(binning.size()) {
      finite = binning.for_each(
          values, count,
          [values, pairs = extremes.data(), tally = counts.data()](Index i, Index k) {
            auto pair = Eigen::Array2d::MapAligned(pairs + 2 * k);
            pair = pair.max(Eigen::Array2d(1, -1) * values[i]);
            ++tally[k];
          });
      if (row_weights == nullptr) return;
      weights.resize(counts.size());
      binning.for_each(values, count, [&](Index i, Index k) { weights[k] += row_weights[i]; });
    }

    double low(Index k) const { return -extremes(1, k); }
    double high(Index k) const { return extremes(0, k); }
    double weight(Index k) const { return weights.empty() ? counts[k] : weights[k]; }
  };

  void split(const double* values, const double* weights, Index count, double below, int depth) {
    if (count <= sorted_at_once || depth == deepest) return sort(values, weights, count);
    const Binning binning(values, count);
    const Tallies bins(binning, values, weights, count);
    if (!bins.finite) return;
    if (depth == 0) out_.reserve(out_.size() + 2 * binning.size());

    // Where the next value of each rejected bin goes; -1 for the other bins.
    std::vector<Index> cursors(binning.size(), -1);
    Index rejected = 0;
    double rank = below;
    for (Index k = 0; k < binning.size(); ++k) {
      if (bins.high(k) > bins.low(k) && too_coarse_(rank, bins.weight(k))) {
        cursors[k] = std::exchange(rejected, rejected + bins.counts[k]);
      }
      rank += bins.weight(k);
    }
    Matrix again(rejected, weights != nullptr ? 2 : 1);
    if (rejected > 0) {
      binning.for_each(values, count, [&, cursor = cursors.data()](Index i, Index k) {
        if (cursor[k] < 0) return;
        if (weights != nullptr) again(cursor[k], 1) = weights[i];
        again(cursor[k]++, 0) = values[i];
      });
    }
    for (Index k = 0; k < binning.size(); ++k) {
      if (cursors[k] >= 0) {
        const Index first = cursors[k] - bins.counts[k];
        split(&again(first, 0), weights != nullptr ? &again(first, 1) : nullptr, bins.counts[k],
              below, depth + 1);
      } else if (bins.counts[k] > 0) {
        append_atom(out_, bins.low(k), bins.weight(k) / 2);
        append_atom(out_, bins.high(k), bins.weight(k) / 2);
      }
      below += bins.weight(k);
    }
  }

  const Test& too_coarse_;
  Atoms& out_;
  Atoms sorted_;
};

}  // namespace sacpp::detail
