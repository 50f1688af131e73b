#pragma once

#include <cmath>

#include "sacpp/core/errors.hpp"
#include "sacpp/kernels/finite.hpp"

namespace sacpp {

using RowView = Eigen::Ref<const RowMatrix>;

/// Throws, naming the first entry that is NaN or infinite.
inline void require_finite_rows(const RowView& rows, const char* name) {
  const bool packed = rows.outerStride() == rows.cols();
  if (packed && kernels::are_finite(rows.data(), rows.size())) return;
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.cols(); ++j) {
      require(std::isfinite(rows(i, j)), name, " must be finite, got ",
              std::isnan(rows(i, j)) ? "NaN" : "infinity", " in row ", i, ", column ", j);
    }
  }
}

}  // namespace sacpp
