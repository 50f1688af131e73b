#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/kernels/kernels.hpp"

// The error in the mean of a dependent series, and whether Markov chains have mixed.

namespace sacpp::detail {

/// A series must be worth so many independent batches. With fewer, a drift from the start looks
/// like noise, and the autocorrelation time comes out too short.
inline constexpr double least_effective_batches = 20;

/// Gelman and Rubin's limit on `split_r_hat`.
inline constexpr double most_r_hat = 1.1;

struct SerialMean {
  double mean = 0;
  double std_error = 0;
  double dof = infinity;
  double skewness = 0;  ///< Of the mean.
  /// The batches over their autocorrelation time. Batching averages fast noise away, so a slow
  /// drift shows here even if it is a small part of each value. Infinite for a constant series.
  double effective_batches = infinity;
};

/// The means of at most 128 consecutive batches, whose lengths are equal within one value.
inline Vector batch_means(const double* values, Index count) {
  constexpr Index most_batches = 128;  // Enough for the autocorrelations of a series that mixes.
  Vector means(std::min(count, most_batches));
  for (Index k = 0; k < means.size(); ++k) {
    const Index first = k * count / means.size();
    const Index size = (k + 1) * count / means.size() - first;
    means[k] =
        values[first] + kernel.sample_sums(values + first, size).sum / static_cast<double>(size);
  }
  return means;
}

/// By Geyer's initial monotone sequence on the batch means: their autocorrelation time is
/// tau = -1 + 2 sum_m (rho_2m + rho_2m+1), while these pairs are positive and made to decrease.
/// A window of w lags in all has n / w degrees of freedom, and centring takes the share w / n.
inline SerialMean serial_mean(const double* values, Index count) {
  Vector deviations = batch_means(values, count);
  const Index batches = deviations.size();
  const auto n = static_cast<double>(batches);
  const double mean = deviations[0] + kernel.sample_sums(deviations.data(), batches).sum / n;
  for (double& deviation : deviations) deviation -= mean;
  const auto products = [&](Index lag) {
    return kernel.dot(deviations.data(), deviations.data() + lag, batches - lag);
  };
  const double squares = products(0);
  if (!(squares > 0)) return {mean};
  double time = -1;
  double pair = infinity;
  Index lag = 0;
  for (; 4 * lag < batches; lag += 2) {
    pair = std::min(pair, (products(lag) + products(lag + 1)) / squares);
    if (pair <= 0) break;
    time += 2 * pair;
  }
  const double window = std::clamp(2 * static_cast<double>(lag) - 1, 1.0, n / 2);
  time = std::max(time / (1 - window / n), 1.0);
  double skewness = 0;
  for (const double deviation : deviations) skewness += std::pow(deviation / std::sqrt(squares), 3);
  return {mean, std::sqrt(squares * time / (n * (n - 1))), n / window, skewness * std::sqrt(time),
          n / time};
}

/// sqrt(1 + B / W), from the mean and the variance of each half of each chain: B is the variance of
/// those means, and W the mean of those variances. It is near 1 if all halves have the same law.
inline double split_r_hat(const double* means, const double* variances, Index halves) {
  const auto n = static_cast<double>(halves);
  const SampleSums sums = kernel.sample_sums(means, halves);
  const double between = (sums.squares - sums.sum * sums.sum / n) / (n - 1);
  const double within = variances[0] + kernel.sample_sums(variances, halves).sum / n;
  return between > 0 ? std::sqrt(1 + between / within) : 1;
}

}  // namespace sacpp::detail
