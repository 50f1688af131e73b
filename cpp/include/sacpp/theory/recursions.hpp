#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "sacpp/theory/bounds.hpp"

// The recursions behind the bounds, iterated. They hold for any step exponent.

namespace sacpp::theory {

/// delta <- (1 - 2 mu gamma + growth gamma^2) delta + noise gamma^2.
struct ErrorRecursion {
  double mu;
  double growth;
  double noise;

  /// The logarithm of delta after each of these numbers of steps, given in any order.
  Vector log_errors(const std::vector<Count>& steps, const PowerStep& step,
                    double initial_error) const {
    detail::require_not_negative(initial_error, "initial_error");
    for (const Count n : steps) {
      require(n >= 0 && n <= max_summed_steps, "n must be from 0 to 10^9, got ", n);
    }
    std::vector<Index> order(steps.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](Index a, Index b) { return steps[a] < steps[b]; });
    // delta = value * 2^shift, since large first steps take it past the range of a double and back.
    double value = initial_error;
    double shift = 0;
    double unit = 1;
    Vector logs(order.size());
    Count t = 0;
    for (const Index place : order) {
      while (t < steps[place]) {
        if (++t % 65536 == 0) poll_interrupt();
        const double gamma = step(static_cast<double>(t));
        value *= std::max(1 + gamma * (growth * gamma - 2 * mu), 0.0);
        if (value == 0) shift = 0, unit = 1;
        value += noise * gamma * gamma * unit;
        if (std::isfinite(value) && (value > 0x1p64 || (value < 1 && shift > 0))) {
          const double moved = std::max<double>(std::ilogb(value) - 32, -shift);
          value *= std::exp2(-moved);
          shift += moved;
          unit = std::exp2(-shift);
        }
      }
      logs[place] = std::log(value) + shift * std::log(2.0);
    }
    return logs;
  }
};

/// Bounds the error under the assumptions of `log_mse_bound`, and far more tightly.
inline ErrorRecursion mse_recursion(double mu, double c) {
  detail::require_positive(mu, "mu");
  detail::require_not_negative(c, "c");
  return {mu, c, c};
}

/// The exact error of least squares by plain steps, on standard normal features.
inline ErrorRecursion gaussian_regression(Index dimension, double noise_variance) {
  require(dimension >= 1, "dimension must be at least 1, got ", dimension);
  detail::require_not_negative(noise_variance, "noise_variance");
  const auto d = static_cast<double>(dimension);
  return {1, d + 2, d * noise_variance};
}

}  // namespace sacpp::theory
