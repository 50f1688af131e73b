#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#include "sacpp/core/random.hpp"
#include "sacpp/data/block.hpp"

namespace sacpp {

/// A data value, and the weight that it stands for.
struct Atom {
  double value = 0;
  double weight = 0;

  bool operator<(const Atom& other) const { return value < other.value; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(value, weight);
  }
};

/// A distribution: atoms in ascending order.
using Atoms = std::vector<Atom>;

inline void append_atom(Atoms& atoms, double value, double weight) {
  if (!atoms.empty() && atoms.back().value == value) {
    atoms.back().weight += weight;
  } else {
    atoms.push_back({value, weight});
  }
}

/// Turns values into a few sorted atoms without sorting them. One pass counts them into bins; a bin
/// becomes its least and greatest value, with half its weight each, so ties stay exact. Bins that
/// `too_coarse(weight below, weight)` rejects are treated again in the same way.
class Condenser {
 public:
  using Test = std::function<bool(double, double)>;

  /// Appends the atoms of a block of one column.
  static void run(const Block& column, const Test& too_coarse, Atoms& out) {
    Condenser(too_coarse, out).split(column.values.data(), column.weights, column.rows(), 0, 0);
  }

 private:
  /// Bins are even near the centre and widen with the octave beyond, for heavy tails.
  class Binning {
   public:
    Binning(const double* values, Index count) {
      std::array<double, 63> sample{};
      Random random(count);
      for (double& value : sample) value = values[random() % count];
      std::sort(sample.begin(), sample.end());
      centre_ = sample[31] / 2;
      double spread = sample[47] / 2 - sample[15] / 2;
      if (spread == 0) spread = sample[62] / 2 - sample[0] / 2;
      if (spread == 0) spread = (Array::Map(values, count) / 2 - centre_).abs().maxCoeff() / 11;
      scale_ = 1.25 / std::max(spread, 1e-300);
      bits_ = std::clamp(std::ilogb(static_cast<double>(count)) / 2 + 1, 3, 10);
      if (count < 1 << 14) bits_ -= 2;
    }

    int size() const { return (2 * octaves) << bits_; }

    /// The bits of the float 1 + |t| are its octave, and then its place within the octave.
    void assign(const double* values, Index count, std::int32_t* __restrict bins) const {
      const int half = size() / 2;
      for (Index i = 0; i < count; ++i) {
        const double t = (values[i] / 2 - centre_) * scale_;
        const auto size = static_cast<float>(std::min(1 + std::abs(t), 15.999));
        std::int32_t bits = 0;
        std::memcpy(&bits, &size, sizeof bits);
        const std::int32_t step = (bits - 0x3f800000) >> (23 - bits_);
        bins[i] = half + (t < 0 ? ~step : step);
      }
    }

   private:
    static constexpr int octaves = 4;
    double centre_;
    double scale_;
    int bits_;
  };

  static constexpr Index run_length = 64;

  Condenser(const Test& too_coarse, Atoms& out) : too_coarse_(too_coarse), out_(out) {}

  void sort(const double* values, const double* weights, Index count) {
    sorted_.resize(count);
    for (Index i = 0; i < count; ++i) sorted_[i] = {values[i], weights != nullptr ? weights[i] : 1};
    std::sort(sorted_.begin(), sorted_.end());
    for (const Atom& atom : sorted_) append_atom(out_, atom.value, atom.weight);
  }

  /// Calls `visit(i, bin)` for each value.
  template <class Visit>
  static void for_each_bin(const Binning& binning, const double* values, Index count, Visit visit) {
    std::array<std::int32_t, run_length> bins{};
    kernels::Readahead upcoming = std::exchange(kernels::Readahead::current(), {});
    for (Index first = 0; first < count; first += run_length) {
      const Index size = std::min(run_length, count - first);
      for (Index line = 0; line < run_length; line += 8) upcoming.tick();
      binning.assign(values + first, size, bins.data());
      for (Index i = 0; i < size; ++i) visit(first + i, bins[i]);
    }
  }

  /// What fell in each bin, in separate arrays so that more of it fits the first-level cache.
  struct Tallies {
    Eigen::Array2Xd extremes;  ///< The greatest value, and minus the least.
    std::vector<std::uint32_t> counts;
    std::vector<double> weights;

    Tallies(const Binning& binning, const double* values, const double* row_weights, Index count)
        : extremes(Eigen::Array2Xd::Constant(2, binning.size(), -infinity)),
          counts(binning.size()) {
      for_each_bin(binning, values, count,
                   [values, pairs = extremes.data(), tally = counts.data()](Index i, Index k) {
                     auto pair = Eigen::Array2d::MapAligned(pairs + 2 * k);
                     pair = pair.max(Eigen::Array2d(1, -1) * values[i]);
                     ++tally[k];
                   });
      if (row_weights == nullptr) return;
      weights.resize(counts.size());
      for_each_bin(binning, values, count, [&](Index i, Index k) { weights[k] += row_weights[i]; });
    }

    double low(int k) const { return -extremes(1, k); }
    double high(int k) const { return extremes(0, k); }
    double weight(int k) const { return weights.empty() ? counts[k] : weights[k]; }
  };

  // NOLINTNEXTLINE(misc-no-recursion): at most eight deep.
  void split(const double* values, const double* weights, Index count, double below, int depth) {
    if (count <= 96 || depth == 8) return sort(values, weights, count);
    const Binning binning(values, count);
    const Tallies bins(binning, values, weights, count);

    // Where the next value of each rejected bin goes; -1 for the other bins.
    std::vector<Index> cursors(binning.size(), -1);
    Index rejected = 0;
    double rank = below;
    for (int k = 0; k < binning.size(); ++k) {
      if (bins.high(k) > bins.low(k) && too_coarse_(rank, bins.weight(k))) {
        cursors[k] = std::exchange(rejected, rejected + bins.counts[k]);
      }
      rank += bins.weight(k);
    }
    Matrix again(rejected, weights != nullptr ? 2 : 1);
    if (rejected > 0) {
      for_each_bin(binning, values, count, [&, cursor = cursors.data()](Index i, int k) {
        if (cursor[k] < 0) return;
        if (weights != nullptr) again(cursor[k], 1) = weights[i];
        again(cursor[k]++, 0) = values[i];
      });
    }
    for (int k = 0; k < binning.size(); ++k) {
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

}  // namespace sacpp
