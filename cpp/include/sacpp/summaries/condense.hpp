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
      if (spread == 0) spread = (Array::Map(values, count) / 2 - centre_).abs().maxCoeff() / 15;
      scale_ = 1 / std::max(spread, 1e-300);
      bits_ = std::clamp(std::ilogb(static_cast<double>(count)) / 2 + 1, 3, 10);
      if (count < 1 << 14) bits_ -= 2;
    }

    int size() const { return (2 * octaves) << bits_; }

    /// The bits of the float 1 + |t| are its octave, and then its place within the octave.
    void assign(const double* values, Index count, std::uint16_t* bins) const {
      const int half = size() / 2;
      for (Index i = 0; i < count; ++i) {
        const double t = (values[i] / 2 - centre_) * scale_;
        const auto clamped = static_cast<float>(std::min(std::max(t, -15.0), 15.0));
        const float size = std::min(1 + std::abs(clamped), 15.999F);
        std::int32_t bits = 0;
        std::memcpy(&bits, &size, sizeof bits);
        const std::int32_t step = (bits - 0x3f800000) >> (23 - bits_);
        bins[i] = static_cast<std::uint16_t>(clamped < 0 ? half - 1 - step : half + step);
      }
    }

   private:
    static constexpr int octaves = 4;
    double centre_;
    double scale_;
    int bits_;
  };

  struct Bin {
    Eigen::Array2d extremes{-infinity, -infinity};  ///< The greatest value, and minus the least.
    double weight = 0;
    Index count = 0;
  };

  static constexpr Index run_length = 512;

  Condenser(const Test& too_coarse, Atoms& out) : too_coarse_(too_coarse), out_(out) {}

  void sort(const double* values, const double* weights, Index count) {
    sorted_.resize(count);
    for (Index i = 0; i < count; ++i) sorted_[i] = {values[i], weights != nullptr ? weights[i] : 1};
    std::sort(sorted_.begin(), sorted_.end());
    for (const Atom& atom : sorted_) append_atom(out_, atom.value, atom.weight);
  }

  /// Calls `visit(i, bin)` for each value.
  template <class Visit>
  static void for_each_bin(const Binning& binning, const double* values, Index count,
                           const Visit& visit) {
    std::array<std::uint16_t, run_length> bins{};
    for (Index first = 0; first < count; first += run_length) {
      const Index size = std::min(run_length, count - first);
      binning.assign(values + first, size, bins.data());
      for (Index i = 0; i < size; ++i) visit(first + i, bins[i]);
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion): at most eight deep.
  void split(const double* values, const double* weights, Index count, double below, int depth) {
    if (count <= 96 || depth == 8) return sort(values, weights, count);
    const Binning binning(values, count);
    std::vector<Bin> bins(binning.size());
    const auto tally = [&, bin = bins.data()](Index i, int k) {
      bin[k].extremes = bin[k].extremes.max(Eigen::Array2d(1, -1) * values[i]);
      ++bin[k].count;
    };
    if (weights == nullptr) {
      for_each_bin(binning, values, count, tally);
    } else {
      for_each_bin(binning, values, count, [&](Index i, int k) {
        tally(i, k);
        bins[k].weight += weights[i];
      });
    }

    // Where the next value of each rejected bin goes; -1 for the other bins.
    std::vector<Index> cursors(bins.size(), -1);
    Index rejected = 0;
    double rank = below;
    for (std::size_t k = 0; k < bins.size(); ++k) {
      Bin& bin = bins[k];
      if (weights == nullptr) bin.weight = static_cast<double>(bin.count);
      if (bin.extremes[0] > -bin.extremes[1] && too_coarse_(rank, bin.weight)) {
        cursors[k] = std::exchange(rejected, rejected + bin.count);
      }
      rank += bin.weight;
    }
    Matrix again(rejected, weights != nullptr ? 2 : 1);
    if (rejected > 0) {
      for_each_bin(binning, values, count, [&, cursor = cursors.data()](Index i, int k) {
        if (cursor[k] < 0) return;
        if (weights != nullptr) again(cursor[k], 1) = weights[i];
        again(cursor[k]++, 0) = values[i];
      });
    }
    for (std::size_t k = 0; k < bins.size(); ++k) {
      const Bin& bin = bins[k];
      if (cursors[k] >= 0) {
        const Index first = cursors[k] - bin.count;
        split(&again(first, 0), weights != nullptr ? &again(first, 1) : nullptr, bin.count, below,
              depth + 1);
      } else if (bin.count > 0) {
        append_atom(out_, -bin.extremes[1], bin.weight / 2);
        append_atom(out_, bin.extremes[0], bin.weight / 2);
      }
      below += bin.weight;
    }
  }

  const Test& too_coarse_;
  Atoms& out_;
  Atoms sorted_;
};

}  // namespace sacpp
