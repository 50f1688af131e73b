#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/core/types.hpp"

namespace sacpp::kernels {

/// Replaces the upper-triangular `factor` by the R of the QR decomposition of [factor; rows].
/// `rows` is used up.
inline void absorb_rows(Matrix& factor, Eigen::Ref<Matrix> rows) {
  constexpr Index panel = 32;  // These many reflections stay in the cache while columns pass.
  const Index size = factor.cols();
  Vector strengths = Vector::Zero(size);
  for (Index first = 0; first < size; first += panel) {
    for (Index k = first; k < size; ++k) {
      auto column = rows.col(k);
      for (Index j = first; j < std::min(k, first + panel); ++j) {
        if (strengths[j] == 0) continue;
        const double along = strengths[j] * (factor(j, k) + rows.col(j).dot(column));
        factor(j, k) -= along;
        column -= along * rows.col(j);
      }
      if (k >= first + panel) continue;
      const double tail = column.squaredNorm();
      if (tail < std::numeric_limits<double>::min()) continue;
      const double head = factor(k, k);
      const double length = std::copysign(std::sqrt(head * head + tail), -head);
      column *= 1 / (head - length);
      strengths[k] = (length - head) / length;
      factor(k, k) = length;
    }
  }
}

}  // namespace sacpp::kernels
