#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "sacpp/core/random.hpp"
#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/kernels.hpp"
#include "sacpp/detail/kernels/readahead.hpp"

namespace sacpp {

/// Ascending bins for some values. They are even near the median, and widen with the octave beyond,
/// for heavy tails.
class Binning {
 public:
  /// `rejects(share below, share)` says if a bin that holds this share of the values is too coarse.
  template <class Rejects>
  Binning(const double* values, Index count, const Rejects& rejects) {
    choose_scale(values, count);
    if (count < 1 << 14) {
      cuts_ = 1U << (std::ilogb(static_cast<double>(count)) / 2 - 1);
    } else {
      choose_cuts(cell_shares(values, count), count, rejects);
    }
  }

  Index size() const { return Index{2} * octaves * cuts_; }

  /// Calls `visit(i, bin)` for each value. Stops, and returns false, if one is not finite.
  template <class Visit>
  SACPP_KERNEL bool for_each(const double* values, Index count, Visit visit) const {
    constexpr Index run = 128;
    std::array<std::uint32_t, run> bins{};
    for (Index first = 0; first < count; first += run) {
      const Index size = std::min(run, count - first);
      if (!assign(values + first, size, cuts_, bins.data()) &&
          !kernel.are_finite(values + first, size)) {
        return false;
      }
      Index i = 0;
      for (; i + 8 <= size; i += 8) {
        kernels::prefetch(reinterpret_cast<std::uintptr_t>(values + first + i) + 4096);
        SACPP_UNROLL
        for (Index k = 0; k < 8; ++k) visit(first + i + k, bins[i + k]);
      }
      for (; i < size; ++i) visit(first + i, bins[i]);
    }
    return true;
  }

 private:
  static constexpr int octaves = 4;
  static constexpr int cell_cuts = 8;
  using Shares = std::array<double, std::size_t{2} * octaves * cell_cuts>;

  static double finite_or_zero(double value) { return std::isfinite(value) ? value : 0; }

  static std::uint32_t bits_of(float value) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
  }

  void choose_scale(const double* values, Index count) {
    std::array<double, 63> sample{};
    const Index size = count < 2048 ? 15 : 63;
    Random random(count);
    for (Index k = 0; k < size; ++k) sample[k] = finite_or_zero(values[random() % count]);
    std::sort(sample.begin(), sample.begin() + size);
    centre_ = sample[size / 2] / 2;
    double spread = sample[3 * size / 4] / 2 - sample[size / 4] / 2;
    if (spread == 0) spread = sample[size - 1] / 2 - sample[0] / 2;
    if (spread == 0) {
      spread = finite_or_zero((Array::Map(values, count) / 2 - centre_).abs().maxCoeff() / 11);
    }
    scale_ = 1.25 / std::max(spread, 1e-300);
  }

  /// Writes the bins for this many `cuts` an octave. False if some t is not a finite float. The
  /// bits of the float 1 + |t| are its octave, and then its place within the octave.
  bool assign(const double* values, Index count, std::uint32_t cuts,
              std::uint32_t* __restrict bins) const {
    constexpr std::uint32_t one = 0x3f800000;
    constexpr std::uint32_t infinite = 0x7f800000;
    std::uint32_t largest = 0;
    for (Index i = 0; i < count; ++i) {
      // Adding 0 keeps -0 with 0.
      const auto t = static_cast<float>((values[i] / 2 - centre_) * scale_ + 0.0);
      const std::uint32_t bits = bits_of(1 + std::abs(t));
      largest = std::max(largest, bits);
      const std::uint32_t place = std::min<std::uint32_t>((bits - one) >> 7U, (octaves << 16) - 1);
      bins[i] = octaves * cuts + ((place * cuts >> 16U) ^ (0 - (bits_of(t) >> 31U)));
    }
    return largest < infinite;
  }

  /// How a sample spreads over a few coarse bins. It is short runs, which share their cache lines.
  Shares cell_shares(const double* values, Index count) const {
    constexpr Index run = 16;
    const Index runs = std::clamp<Index>(count / 1024, 32, 256);
    Shares shares{};
    std::array<std::uint32_t, run> cells{};
    for (Index k = 0; k < runs; ++k) {
      assign(values + k * (count / runs), run, cell_cuts, cells.data());
      for (const std::uint32_t cell : cells) shares[cell] += 1 / static_cast<double>(run * runs);
    }
    return shares;
  }

  /// Weighs the values that must be binned again against the bins, each of which costs about as
  /// much as one such value.
  template <class Rejects>
  void choose_cuts(const Shares& shares, Index count, const Rejects& rejects) {
    const auto values = static_cast<double>(count);
    double least = infinity;
    for (double cuts = 0.8 * std::sqrt(values); 5 * cuts < least && cuts < 8192; cuts *= 1.2) {
      double cost = 5 * cuts;
      double below = 0;
      for (const double share : shares) {
        const double fullest = 1.15 * share * cell_cuts / cuts;
        if (share > 0 && rejects(below + share / 2, fullest)) cost += share * values;
        below += share;
      }
      if (cost >= least) continue;
      least = cost;
      cuts_ = static_cast<std::uint32_t>(cuts);
    }
  }

  double centre_ = 0;
  double scale_ = 1;
  std::uint32_t cuts_ = 8192;  ///< The bins in an octave.
};

}  // namespace sacpp
