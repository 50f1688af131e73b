#pragma once

#include <algorithm>

#include "sacpp/detail/linalg/gram.hpp"

// Upper-triangular matrices. Large ones go a panel at a time, so that products do the work and skip
// the zeros.

namespace sacpp::detail {

/// Solves U x = right in place, where U is the triangle of `size` at (first, first) in `upper`.
inline void solve_upper(const Matrix& upper, Index first, Index size, double* right) {
  for (Index k = size - 1; k >= 0; --k) {
    if (right[k] == 0) continue;
    right[k] /= upper(first + k, first + k);
    kernel.add_scaled(-right[k], &upper(first, first + k), right, k);
  }
}

/// X, the inverse of the upper triangle of `upper`. From X U = I, the panel of columns J is
/// X[:, J] = -X[:, :J] U[:J, J] X[J, J] above its diagonal block.
inline Matrix upper_inverse(const Matrix& upper) {
  constexpr Index panel = 64;
  Matrix inverse = Matrix::Zero(upper.rows(), upper.rows());
  for (Index k = 0; k < upper.rows(); ++k) inverse(k, k) = 1;
  for (Index first = 0; first < upper.rows(); first += panel) {
    const Index width = std::min(panel, upper.rows() - first);
    for (Index k = 0; k < width; ++k) solve_upper(upper, first, k + 1, &inverse(first, first + k));
    const Matrix right =
        product(upper.block(0, first, first, width), inverse.block(first, first, width, width));
    for (Index top = 0; top < first; top += 4 * panel) {
      const Index height = std::min(4 * panel, first - top);
      add_product(-1, inverse.block(top, top, height, first - top), right.bottomRows(first - top),
                  inverse.block(top, first, height, width));
    }
  }
  return inverse;
}

/// U U'.
inline Matrix times_own_transpose(const Matrix& upper) {
  constexpr Index panel = 128;
  const Index size = upper.rows();
  Matrix square = Matrix::Zero(size, size);
  for (Index first = 0; first < size; first += panel) {
    const Index width = std::min(panel, size - first);
    add_product(1, upper.block(first, first, width, size - first),
                upper.block(0, first, first + width, size - first),
                square.block(first, 0, width, first + width), Transposed::right);
  }
  mirror(square);
  return square;
}

}  // namespace sacpp::detail
