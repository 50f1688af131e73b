#pragma once

#include <cmath>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/kernel.hpp"
#include "sacpp/core/types.hpp"

namespace sacpp {

using RowView = Eigen::Ref<const RowMatrix>;

/// `all_finite` for a long array, on enough accumulators that no addition waits.
SACPP_KERNEL inline bool all_finite(const double* values, Index n) {
  using Lanes = Eigen::Array<double, 8 * Eigen::internal::packet_traits<double>::size, 1>;
  Lanes zeros = Lanes::Zero();
  Index i = 0;
  for (; i + zeros.size() <= n; i += zeros.size()) zeros += 0.0 * Lanes::Map(values + i);
  return zeros.sum() == 0 && all_finite(Array::Map(values + i, n - i));
}

/// Throws, naming the first entry that is NaN or infinite.
inline void require_finite_rows(const RowView& rows, const char* name) {
  const bool packed = rows.outerStride() == rows.cols();
  if (packed && all_finite(rows.data(), rows.size())) return;
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.cols(); ++j) {
      require(std::isfinite(rows(i, j)), name, " must be finite, got ",
              std::isnan(rows(i, j)) ? "NaN" : "infinity", " in row ", i, ", column ", j);
    }
  }
}

}  // namespace sacpp
