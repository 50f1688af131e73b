#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/core/types.hpp"

namespace sacpp::detail {

/// The shape k of a generalised Pareto law, P(X > x) = (1 + b x)^(-1 / k), from positive excesses
/// in descending order. Moments are finite below the order 1 / k. The standard error is
/// (1 + k) / sqrt(count).
///
/// At a given b, the likelihood is greatest at k(b) = mean log(1 + b x). As in Zhang and Stephens's
/// estimator, b is the mean of a grid under that profile likelihood.
inline double pareto_shape(const std::vector<double>& excesses) {
  constexpr int points = 40;  // The profile has one wide peak, so a finer grid changes nothing.
  const auto count = static_cast<double>(excesses.size());
  const auto shape_at = [&](double b) {
    constexpr double safe = 1e100;  // One logarithm serves a product of factors up to this size.
    double sum = 0;
    double product = 1;
    for (const double x : excesses) {
      product *= 1 + b * x;
      if (product > safe || product < 1 / safe) sum += std::log(std::exchange(product, 1));
    }
    return (sum + std::log(product)) / count;
  };
  const double quartile = excesses[excesses.size() * 3 / 4];
  double grid[points];
  double log_likelihoods[points];
  for (int i = 0; i < points; ++i) {
    grid[i] = (std::sqrt(points / (i + 0.5)) - 1) / (3 * quartile) - 1 / excesses[0];
    const double shape = shape_at(grid[i]);
    log_likelihoods[i] = shape == 0 ? -infinity : count * (std::log(grid[i] / shape) - shape);
  }
  const double peak = *std::max_element(log_likelihoods, log_likelihoods + points);
  double sum = 0;
  double total = 0;
  for (int i = 0; i < points; ++i) {
    const double weight = std::exp(log_likelihoods[i] - peak);
    sum += weight * grid[i];
    total += weight;
  }
  return shape_at(sum / total);
}

}  // namespace sacpp::detail
