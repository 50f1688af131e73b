#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "sacpp/detail/chaos/columns.hpp"

namespace sacpp::detail {

/// A coefficient whose estimate is normal around it, and whose prior is N(0, ratio *
/// expected_square).
struct NoisyCoefficient {
  double estimate;
  double variance;
  double expected_square;
  double factor = 0;  ///< The posterior mean is this times the estimate. `shrink` sets it.

  /// The posterior mean square error of `share` times the estimate, under one ratio, less the noise
  /// that a sandwich counts already. A t^2 past `noise_limit` shows a prior variance of its own, of
  /// t^2 - 1 times the estimate's.
  double mean_square_error(double share, double ratio, double noise_limit) const {
    const double square = estimate * estimate;
    const double prior =
        std::max(ratio * expected_square, square > noise_limit * variance ? square - variance : 0);
    const double signal = prior / (prior + variance);
    return (signal - share * share) * variance + std::pow((signal - share) * estimate, 2);
  }
};

/// What the coefficients say of their ratio, if they all share one.
struct CommonRatio {
  bool is_positive;  ///< They reject 0, at the level of one in a thousand.
  /// The upper end of its 95% likelihood interval. It passes 1, which has the coefficients as large
  /// as expected, only if they reject 0.
  double largest;
};

/// `informed`: the expected squares come from terms that were found, and not from the noise alone.
/// It then takes the level of 5% to doubt them, and otherwise one standard error.
inline CommonRatio common_ratio(const std::vector<NoisyCoefficient>& coefficients, bool informed) {
  constexpr double chi_square_95 = 3.84;
  constexpr double chi_square_999 = 10.8;
  constexpr double top = 32;  // Of a grid of octaves, whose last ratio is as good as 0.
  constexpr int octaves = 20;
  const auto count = static_cast<Index>(coefficients.size());
  std::array<double, octaves> deviances{};
  std::vector<double> totals(count);
  double at_zero = 0;
  for (const NoisyCoefficient& own : coefficients)
    at_zero += own.estimate * own.estimate / own.variance;
  for (int k = 0; k < octaves; ++k) {
    const double ratio = std::ldexp(top, -k);
    for (Index i = 0; i < count; ++i) {
      const NoisyCoefficient& own = coefficients[i];
      totals[i] = 1 + ratio * own.expected_square / own.variance;
      deviances[k] += own.estimate * own.estimate / (own.variance * totals[i]);
    }
    kernel.log(totals.data(), count);
    deviances[k] += std::accumulate(totals.begin(), totals.end(), 0.0);
  }
  const double least = *std::min_element(deviances.begin(), deviances.end());
  int k = 0;
  while (deviances[k] > least + chi_square_95) ++k;
  const double most = at_zero > least + (informed ? chi_square_95 : 1) ? top : 1;
  return {at_zero > least + chi_square_999, std::min(std::ldexp(top, -k), most)};
}

/// Empirical Bayes. The ratios share one law on the grid 0, 1, 10^-1/2, ..., 10^-4, which EM fits
/// to all the coefficients.
inline void shrink(std::vector<NoisyCoefficient>& coefficients) {
  constexpr Index levels = 10;
  // Empirical: EM stops early, and each level has a prior count, so that no level dies out. More
  // rounds or a lower count follow the coefficients more closely, and their noise too.
  constexpr int rounds = 24;
  constexpr double prior_count = 0.2;
  // Below a coefficient's best. Keeps doubles normal.
  constexpr double least_log_likelihood = -200;
  const auto count = static_cast<Index>(coefficients.size());
  Matrix shares(count, levels);  // Of the estimate's variance that is signal.
  Matrix likelihood(count, levels);
  for (Index k = 0; k < levels; ++k) {
    const double ratio = k == 0 ? 0 : std::pow(10.0, static_cast<double>(1 - k) / 2);
    for (Index i = 0; i < count; ++i) {
      const double signal = ratio * coefficients[i].expected_square;
      shares(i, k) = signal / (likelihood(i, k) = coefficients[i].variance + signal);
    }
  }
  Matrix logs = likelihood;
  kernel.log(logs.data(), logs.size());
  for (Index i = 0; i < count; ++i) {
    double best = -infinity;
    for (Index k = 0; k < levels; ++k) {
      likelihood(i, k) =
          -(logs(i, k) + std::pow(coefficients[i].estimate, 2) / likelihood(i, k)) / 2;
      best = std::max(best, likelihood(i, k));
    }
    for (Index k = 0; k < levels; ++k)
      likelihood(i, k) = std::max(likelihood(i, k) - best, least_log_likelihood);
  }
  kernel.exp(likelihood.data(), likelihood.size());
  std::array<double, levels> prior{};
  prior.fill(1);
  std::vector<double> inverse_evidence(count);
  for (int round = 0; round <= rounds; ++round) {
    for (Index k = 0; round > 0 && k < levels; ++k) {
      prior[k] =
          prior[k] * kernel.dot(&likelihood(0, k), inverse_evidence.data(), count) + prior_count;
    }
    std::fill(inverse_evidence.begin(), inverse_evidence.end(), 0.0);
    for (Index k = 0; k < levels; ++k)
      kernel.add_scaled(prior[k], &likelihood(0, k), inverse_evidence.data(), count);
    for (double& evidence : inverse_evidence) evidence = 1 / evidence;
  }
  for (Index i = 0; i < count; ++i) {
    for (Index k = 0; k < levels; ++k)
      coefficients[i].factor += prior[k] * likelihood(i, k) * inverse_evidence[i] * shares(i, k);
  }
}

}  // namespace sacpp::detail
