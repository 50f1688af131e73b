#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/core/schedules.hpp"

// The checks and the terms that the bounds of theory/bounds.hpp share.

namespace sacpp::detail {

inline void require_positive(double value, const char* name) {
  require(value > 0 && value < infinity, name, " must be positive and finite, got ", value);
}

inline void require_not_negative(double value, const char* name) {
  require(value >= 0 && value < infinity, name, " must be finite and not negative, got ", value);
}

inline void require_slow_decay(const PowerStep& step) {
  require(step.exponent() > 0.5 && step.exponent() < 1,
          "this bound needs a step exponent strictly between 1/2 and 1, got ", step.exponent());
}

/// log(exp(a) + exp(b)).
inline double log_sum(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return std::isinf(high) ? high : high + std::log1p(std::exp(low - high));
}

/// The logarithm of the factor exp(-rate c n^(1-a) / 4) by which the start is forgotten.
inline double log_forgetting(double n, const PowerStep& step, double rate) {
  return -rate * n * step(n) / 4;
}

/// log(2 exp(growth c^2 2a / (2a - 1)) exp(-mu c n^(1-a) / 4) start + 2 noise gamma_n / mu).
inline double log_two_terms(double n, const PowerStep& step, double mu, double growth, double start,
                            double noise) {
  require(n >= 1 && n < infinity, "n must be at least 1 and finite, got ", n);
  require_slow_decay(step);
  const double squares = std::pow(step.scale(), 2) * step.exponent() / (step.exponent() - 0.5);
  return log_sum(std::log(2 * start) + growth * squares + log_forgetting(n, step, mu),
                 std::log(2 * noise) + std::log(step(n)) - std::log(mu));
}

}  // namespace sacpp::detail
