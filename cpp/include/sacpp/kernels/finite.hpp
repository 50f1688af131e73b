#pragma once

#include "sacpp/core/kernel.hpp"
#include "sacpp/kernels/lanes.hpp"
#include "sacpp/kernels/readahead.hpp"

namespace sacpp::kernels {

/// Whether none of the values is NaN or infinite: only those give something when multiplied by 0.
SACPP_KERNEL inline bool are_finite(const double* values, Index count) {
  double total = 0;
  Index i = 0;
  if (count >= 8 * lanes) {
    Readahead ahead;
    Lanes sums[8];
    for (Lanes& entry : sums) entry = splat(0);
    for (; i + 8 * lanes <= count; i += 8 * lanes) {
      for (Index k = 0; k < 8; ++k) {
        sums[k] = multiply_add(load(values + i + k * lanes), splat(0), sums[k]);
      }
      ahead.tick<2>();
    }
    for (Index k = 1; k < 8; ++k) sums[0] = add(sums[0], sums[k]);
    total = sum(sums[0]);
  }
  return total == 0 && all_finite(Array::Map(values + i, count - i));
}

}  // namespace sacpp::kernels
