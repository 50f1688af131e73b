#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "sacpp/detail/kernels/kernels.hpp"

namespace sacpp::detail {

/// A coefficient whose estimate is normal around it, and whose prior is N(0, ratio *
/// expected_square).
struct NoisyCoefficient {
  double estimate;
  double variance;
  double expected_square;
  // `shrink` sets these.
  double factor = 0;  ///< The posterior mean is this times the estimate.
  double posterior_variance = 0;
};

/// Empirical Bayes. The ratios share one law on the grid 0, 1, 10^-1/2, ..., 10^-4, which EM fits
/// to all the coefficients.
inline void shrink(std::vector<NoisyCoefficient>& coefficients) {
  constexpr Index levels = 10;
  // Empirical: EM stops early, and each level has a prior count, so that no level dies out. More
  // rounds or a lower count follow the coefficients more closely, and their noise too.
  constexpr int rounds = 24;
  constexpr double prior_count = 0.2;
  constexpr double least_log_likelihood =
      -200;  // Below a coefficient's best. Keeps doubles normal.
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
    NoisyCoefficient& own = coefficients[i];
    double square = 0;
    for (Index k = 0; k < levels; ++k) {
      const double posterior = prior[k] * likelihood(i, k) * inverse_evidence[i];
      own.factor += posterior * shares(i, k);
      square += posterior * shares(i, k) * shares(i, k);
    }
    own.posterior_variance =
        own.factor * own.variance +
        std::max(square - own.factor * own.factor, 0.0) * own.estimate * own.estimate;
  }
}

}  // namespace sacpp::detail
