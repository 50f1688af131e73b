#pragma once

#include <cmath>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/detail/kernels/readahead.hpp"

// Kernels on plain vectors. table.hpp states what each does.

namespace sacpp::detail::kernels {

/// Only NaN and infinity give something when multiplied by 0.
SACPP_KERNEL inline bool are_finite(const double* values, Index count) {
  double total = 0;
  Index i = 0;
  if (count >= 8 * lanes) {
    Readahead ahead;
    Lanes sums[8];
    for (Lanes& entry : sums) entry = splat(0);
    for (; i + 8 * lanes <= count; i += 8 * lanes) {
      SACPP_UNROLL
      for (Index k = 0; k < 8; ++k) {
        sums[k] = multiply_add(load(values + i + k * lanes), splat(0), sums[k]);
      }
      ahead.tick<2>();
    }
    for (Index k = 1; k < 8; ++k) sums[0] = add(sums[0], sums[k]);
    total = sum(sums[0]);
  }
  Lanes rest = splat(0);
  for (; i + lanes <= count; i += lanes) rest = multiply_add(load(values + i), splat(0), rest);
  for (; i < count; ++i) total += values[i] * 0;
  return total + sum(rest) == 0;
}

SACPP_KERNEL inline void exp(double* values, Index count) {
  Index i = 0;
  for (; i + lanes <= count; i += lanes) store(values + i, Eigen::internal::pexp(load(values + i)));
  for (; i < count; ++i) values[i] = std::exp(values[i]);
}

SACPP_KERNEL inline void log(double* values, Index count) {
  Index i = 0;
  for (; i + lanes <= count; i += lanes) store(values + i, Eigen::internal::plog(load(values + i)));
  for (; i < count; ++i) values[i] = std::log(values[i]);
}

inline void sqrt(double* values, Index count) {
  for (Index i = 0; i < count; ++i) values[i] = std::sqrt(values[i]);
}

/// Four sums at a time, so that the additions need not wait for each other.
SACPP_KERNEL inline double dot(const double* a, const double* b, Index count) {
  Lanes sums[4] = {splat(0), splat(0), splat(0), splat(0)};
  Index i = 0;
  if (count >= 4 * lanes) {
    for (; i + 4 * lanes <= count; i += 4 * lanes) {
      SACPP_UNROLL
      for (Index k = 0; k < 4; ++k) {
        sums[k] = multiply_add(load(a + i + k * lanes), load(b + i + k * lanes), sums[k]);
      }
    }
    sums[0] = add(add(sums[0], sums[1]), add(sums[2], sums[3]));
  }
  for (; i + lanes <= count; i += lanes) sums[0] = multiply_add(load(a + i), load(b + i), sums[0]);
  double rest = 0;
  for (Index k = 0; k < lanes - 1 && i < count; ++k, ++i) rest += a[i] * b[i];
  return sum(sums[0]) + rest;
}

SACPP_KERNEL inline void add_scaled(double factor, const double* x, double* y, Index count) {
  Index i = 0;
  for (; i + lanes <= count; i += lanes) {
    store(y + i, multiply_add(splat(factor), load(x + i), load(y + i)));
  }
  for (Index k = 0; k < lanes - 1 && i < count; ++k, ++i) y[i] += factor * x[i];
}

}  // namespace sacpp::detail::kernels
