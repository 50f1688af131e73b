#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/core/errors.hpp"
#include "sacpp/detail/linalg/products.hpp"

// Matrices that lie row after row, as callers hold them.

namespace sacpp::detail {

/// Copies rows that lie `stride` numbers apart into `out`.
inline void transpose(const double* rows, Index stride, Eigen::Ref<Matrix> out) {
  kernel.transpose(rows, stride, strided(out));
}

/// Writes a row of `width` numbers so many times to `out`, and returns the end of them.
inline double* repeat_row(const double* row, Index width, Index times, double* out) {
  const Index total = width * times;
  std::copy_n(row, std::min(width, total), out);
  for (Index done = width; done < total; done *= 2)
    std::copy_n(out, std::min(done, total - done), out + done);
  return out + total;
}

/// Copies row `from` of one matrix to row `to` of another, and `count` - 1 rows after it.
inline void copy_rows(const RowMatrix& source, Index from, RowMatrix& target, Index to,
                      Index count = 1) {
  const Index width = source.cols();
  std::copy_n(source.data() + from * width, count * width, target.data() + to * width);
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
