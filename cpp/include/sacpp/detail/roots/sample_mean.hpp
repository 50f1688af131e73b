#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/stats/mixing.hpp"

namespace sacpp::detail {

/// The mean of one row of H over some draws. It is NaN if a value is not finite.
struct SampleMean {
  double mean = undefined;
  double std_error = 0;
  double influence = 0;  ///< How far one draw could move the mean: the values' range over n.
  double least = 0;
  double most = 0;
};

/// For independent values.
inline SampleMean sample_mean(const double* values, Index count) {
  const SampleSums sums = kernel.sample_sums(values, count);
  const auto n = static_cast<double>(count);
  const double shift = sums.sum / n;
  const double variance = std::max(sums.squares / n - shift * shift, 0.0) / std::max(n - 1, 1.0);
  if (!std::isfinite(values[0] + shift + variance)) return {};
  return {values[0] + shift, std::sqrt(variance), (sums.most - sums.least) / n,
          values[0] + sums.least, values[0] + sums.most};
}

/// The widest gap between some values, or up to a 32nd of their range less.
inline double widest_gap(const double* values, Index count) {
  constexpr int bins = 64;
  const SampleMean ends = sample_mean(values, count);
  const double width = (ends.most - ends.least) / bins;
  bool filled[bins + 1] = {};
  for (Index i = 0; width > 0 && i < count; ++i)
    filled[static_cast<int>(std::clamp<double>((values[i] - ends.least) / width, 0, bins))] = true;
  int widest = 0;
  for (int k = 0, empty = 0; k < bins; ++k)
    widest = std::max(widest, empty = filled[k] ? 0 : empty + 1);
  return widest * width;
}

/// The variance of a series' mean over that of independent values, by batch means. At least 1.
inline double serial_inflation(const double* values, Index count) {
  constexpr Index most_batches = 16;  // Few, so that each outlasts the series' memory.
  const Index batches = std::min(most_batches, count);
  const Vector means = batch_means(values, count - count % batches, 1, batches);
  const double ratio =
      sample_mean(means.data(), batches).std_error / sample_mean(values, count).std_error;
  return ratio > 1 ? ratio * ratio : 1;
}

}  // namespace sacpp::detail
