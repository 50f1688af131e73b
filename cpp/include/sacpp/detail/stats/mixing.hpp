#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/kernels/kernels.hpp"

// The error in the mean of a dependent series, and whether Markov chains have mixed.

namespace sacpp::detail {

/// A series must be worth so many independent batches. With fewer, a drift from the start looks
/// like noise, and the autocorrelation time comes out too short.
inline constexpr double least_effective_batches = 20;

struct SerialMean {
  double mean = 0;
  double std_error = 0;
  double dof = infinity;
  double skewness = 0;  ///< Of the mean.
  /// The batches over their autocorrelation time. Batching averages fast noise away, so a slow
  /// drift shows here even if it is a small part of each value. Infinite for a constant series.
  double effective_batches = infinity;
};

/// The means of consecutive batches, whose lengths are equal within one step. The series has
/// `count` steps of `width` values each. 128 batches show the autocorrelations of one that mixes.
inline Vector batch_means(const double* values, Index count, Index width = 1,
                          Index most_batches = 128) {
  Vector means(std::min(count, most_batches));
  for (Index k = 0; k < means.size(); ++k) {
    const Index first = k * count / means.size() * width;
    const Index size = (k + 1) * count / means.size() * width - first;
    means[k] =
        values[first] + kernel.sample_sums(values + first, size).sum / static_cast<double>(size);
  }
  return means;
}

struct AutocorrelationTime {
  double time = 1;
  double window = 1;  ///< The lags that it sums, on both sides.
};

/// Geyer's initial monotone sequence: tau = -1 + 2 sum_m (rho_2m + rho_2m+1), while these pairs are
/// positive and made to decrease. Each series is a column of `batches` deviations from a mean of
/// `centred` batches, which takes the share window / centred of tau with it.
inline AutocorrelationTime autocorrelation_time(const double* deviations, Index batches,
                                                Index series, double centred) {
  const auto products = [&](Index lag) {
    double sum = 0;
    for (const double* own = deviations; own < deviations + series * batches; own += batches)
      sum += kernel.dot(own, own + lag, batches - lag);
    return sum;
  };
  const double squares = products(0);
  double time = -1;
  double pair = infinity;
  Index lag = 0;
  for (; 4 * lag < batches && squares > 0; lag += 2) {
    pair = std::min(pair, (products(lag) + products(lag + 1)) / squares);
    if (pair <= 0) break;
    time += 2 * pair;
  }
  const double window = std::min(std::max(2 * static_cast<double>(lag) - 1, 1.0), centred / 2);
  return {std::max(time / (1 - window / centred), 1.0), window};
}

/// Takes the mean of some values from them, and returns it. Equal values become exactly 0.
inline double take_mean(double* values, Index count) {
  const double mean =
      values[0] + kernel.sample_sums(values, count).sum / static_cast<double>(count);
  for (Index i = 0; i < count; ++i) values[i] -= mean;
  return mean;
}

/// From the autocorrelation time of n batch means, whose window leaves n / window degrees of
/// freedom.
inline SerialMean serial_mean(const double* values, Index count, Index width = 1) {
  Vector deviations = batch_means(values, count, width);
  const Index batches = deviations.size();
  const auto n = static_cast<double>(batches);
  const double mean = take_mean(deviations.data(), batches);
  const double squares = kernel.dot(deviations.data(), deviations.data(), batches);
  if (!(squares > 0)) return {mean};
  const auto [time, window] = autocorrelation_time(deviations.data(), batches, 1, n);
  double skewness = 0;
  for (const double deviation : deviations) skewness += deviation * deviation / squares * deviation;
  skewness /= std::sqrt(squares);
  return {mean, std::sqrt(squares * time / (n * (n - 1))), n / window, skewness * std::sqrt(time),
          n / time};
}

/// `SerialMean::effective_batches` of each of several chains, from all of them: they are columns of
/// `count` values. If they should have `one_law`, they are centred on their common mean, so chains
/// that stay apart count as one long memory. That is how R-hat enters the effective sample size.
inline double effective_batches(const double* values, Index count, Index chains, bool one_law) {
  Matrix deviations;
  for (Index k = 0; k < chains; ++k) {
    const Vector means = batch_means(values + k * count, count);
    deviations.resize(means.size(), chains);
    std::copy_n(means.data(), means.size(), &deviations(0, k));
    if (!one_law) take_mean(&deviations(0, k), means.size());
  }
  if (one_law) take_mean(deviations.data(), deviations.size());
  const auto centred = static_cast<double>(one_law ? deviations.size() : deviations.rows());
  return static_cast<double>(deviations.rows()) /
         autocorrelation_time(deviations.data(), deviations.rows(), chains, centred).time;
}

}  // namespace sacpp::detail
