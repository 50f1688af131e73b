#pragma once

#include <algorithm>

#include "sacpp/core/types.hpp"
#include "sacpp/detail/kernels/attributes.hpp"

namespace sacpp {

/// Writes a row of `width` numbers so many times to `out`, and returns the end of them.
SACPP_KERNEL inline double* repeat(const double* row, Index width, Index times, double* out) {
  const Index total = width * times;
  if (width == 1) {
    Vector::Map(out, total).setConstant(*row);
  } else if (total > 0) {
    // Each copy doubles the stretch that the next one reads, until that is long enough.
    std::copy_n(row, width, out);
    for (Index done = width, stretch = width; done < total; done += stretch) {
      if (done <= 1024) stretch = done;
      std::copy_n(out, std::min(stretch, total - done), out + done);
    }
  }
  return out + total;
}

}  // namespace sacpp
