#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "sacpp/core/random.hpp"
#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/kernels.hpp"

namespace sacpp::detail {

/// Ascending bins for some values. They are even near the median, and widen with the octave beyond,
/// for heavy tails.
class Binning {
 public:
  /// The sampling error of a rank among n values is about sqrt(n) / 2 of them. With 2 sqrt(n) bins
  /// an octave, those of a usual law hold fewer. A short list gets fewer bins than it has values.
  Binning(const double* values, Index count) {
    constexpr double values_a_cut = 64;  // A cut makes 8 bins, so a bin has 8 values on average.
    constexpr double most_cuts = 8192;   // 65,536 bins, which bounds the memory of their counts.
    const auto n = static_cast<double>(count);
    bins_.cuts =
        static_cast<std::uint32_t>(std::min({2 * std::sqrt(n), n / values_a_cut + 2, most_cuts}));
    choose_scale(values, count);
  }

  Index size() const { return Index{2} * Bins::octaves * bins_.cuts; }

  /// Calls `visit(i, bin)` for each value. Stops, and returns false, if one is not finite.
  template <class Visit>
  bool for_each(const double* values, Index count, Visit visit) const {
    constexpr Index run = 128;
    constexpr Index line = 8;              // Values in a cache line.
    constexpr std::uintptr_t soon = 4096;  // Bytes ahead.
    std::array<std::uint32_t, run> bins{};
    for (Index first = 0; first < count; first += run) {
      const Index size = std::min(run, count - first);
      if (!kernel.assign_bins(values + first, size, bins_, bins.data()) &&
          !kernel.are_finite(values + first, size)) {
        return false;
      }
      Index i = 0;
      for (; i + line <= size; i += line) {
        prefetch(reinterpret_cast<std::uintptr_t>(values + first + i) + soon);
        SACPP_UNROLL
        for (Index k = 0; k < line; ++k) visit(first + i + k, bins[i + k]);
      }
      for (; i < size; ++i) visit(first + i, bins[i]);
    }
    return true;
  }

 private:
  static double finite_or_zero(double value) { return std::isfinite(value) ? value : 0; }

  /// Centres on the median of a sample, whose quartiles then lie within the first octave. Values
  /// are halved, so that their differences cannot overflow.
  void choose_scale(const double* values, Index count) {
    constexpr double quartiles_apart = 1.25;
    constexpr double farthest = 11;  // The extreme value then lies within the last octave.
    // Sizes of 4 k + 3 have each quartile at one value. A larger sample makes the bins more even,
    // but sorting it would cost a short list too much.
    constexpr Index small_sample = 15;
    constexpr Index large_sample = 63;
    constexpr Index long_list = 2048;
    std::array<double, large_sample> sample{};
    const Index size = count < long_list ? small_sample : large_sample;
    Random random(count);
    for (Index k = 0; k < size; ++k) sample[k] = finite_or_zero(values[random() % count]) / 2;
    std::sort(sample.data(), sample.data() + size);
    bins_.centre = sample[size / 2];
    double spread = sample[3 * size / 4] - sample[size / 4];
    if (spread == 0) spread = sample[size - 1] - sample[0];
    if (spread == 0) {
      spread = finite_or_zero((Array::Map(values, count) / 2 - bins_.centre).abs().maxCoeff() /
                              farthest);
    }
    bins_.scale = quartiles_apart / std::max(spread, 1e-300);
  }

  Bins bins_{};
};

}  // namespace sacpp::detail
