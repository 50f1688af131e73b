#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/detail/kernels/table.hpp"

// Kernels that look over raw columns. table.hpp states what each does.

namespace sacpp::detail::kernels {

SACPP_KERNEL inline void widen_ranges(Strided<const double> values, double* low, double* high) {
  using Eigen::internal::pmax;
  using Eigen::internal::pmin;
  for (Index j = 0; j < values.cols; ++j) {
    const double* column = values.data + j * values.stride;
    Lanes least = splat(low[j]);
    Lanes most = splat(high[j]);
    Index i = 0;
    for (; i + 2 * lanes <= values.rows; i += 2 * lanes) {
      least = pmin(least, pmin(load(column + i), load(column + i + lanes)));
      most = pmax(most, pmax(load(column + i), load(column + i + lanes)));
    }
    low[j] = Eigen::internal::predux_min(least);
    high[j] = Eigen::internal::predux_max(most);
    for (; i < values.rows; ++i) {
      low[j] = std::min(low[j], column[i]);
      high[j] = std::max(high[j], column[i]);
    }
  }
}

/// Each step is one of Marsaglia's xorshifts and an addition, which registers of any width can do.
inline void hash_rows(Strided<const double> values, std::uint64_t* __restrict hashes) {
  for (Index j = 0; j < values.cols; ++j) {
    const double* column = values.data + j * values.stride;
    for (Index i = 0; i < values.rows; ++i) {
      std::uint64_t hash = 0;
      std::memcpy(&hash, column + i, sizeof hash);
      hash += hashes[i];
      hash ^= hash << 13U;
      hash ^= hash >> 7U;
      hashes[i] = hash ^ hash << 17U;
    }
  }
}

/// Runs of zeros are passed over a few registers at a time.
SACPP_KERNEL inline Index find_non_zeros(const double* values, Index count, int* positions) {
  constexpr Index run = 8;
  Index found = 0;
  for (Index first = 0; first < count; first += run) {
    if (first + run <= count &&
        Eigen::Array<double, run, 1>::Map(values + first).abs().sum() == 0) {
      continue;
    }
    for (Index i = first; i < std::min(first + run, count); ++i) {
      positions[found] = static_cast<int>(i);
      found += values[i] != 0 ? 1 : 0;
    }
  }
  return found;
}

}  // namespace sacpp::detail::kernels
