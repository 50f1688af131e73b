#pragma once

#include <cmath>

#include "sacpp/core/errors.hpp"
#include "sacpp/detail/linalg/products.hpp"

// Matrices that lie row after row, as callers hold them.

namespace sacpp::detail {

/// Copies rows that lie `stride` numbers apart into `out`.
inline void transpose(const double* rows, Index stride, Eigen::Ref<Matrix> out) {
  kernel.transpose(rows, stride, strided(out));
}

/// Throws, naming the first entry that is NaN or infinite.
inline void require_finite_rows(const RowView& rows, const char* name) {
  const bool packed = rows.outerStride() == rows.cols();
  if (packed && kernel.are_finite(rows.data(), rows.size())) return;
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.cols(); ++j) {
      require(std::isfinite(rows(i, j)), name, " must be finite, got ",
              std::isnan(rows(i, j)) ? "NaN" : "infinity", " in row ", i, ", column ", j);
    }
  }
}

}  // namespace sacpp::detail
