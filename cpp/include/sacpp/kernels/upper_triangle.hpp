#pragma once

#include <algorithm>

#include "sacpp/kernels/gram.hpp"

namespace sacpp {

/// The inverse of the upper triangle of `upper`, a panel at a time to skip the zeros.
inline Matrix upper_inverse(const Matrix& upper) {
  constexpr Index panel = 128;
  Matrix inverse = Matrix::Identity(upper.rows(), upper.rows());
  for (Index first = 0; first < upper.rows(); first += panel) {
    const Index end = std::min(first + panel, upper.rows());
    upper.topLeftCorner(end, end).triangularView<Eigen::Upper>().solveInPlace(
        inverse.block(0, first, end, end - first));
  }
  return inverse;
}

/// U U' for an upper-triangular U, likewise.
inline Matrix times_own_transpose(const Matrix& upper) {
  constexpr Index panel = 128;
  const Index size = upper.rows();
  Matrix product(size, size);
  for (Index first = 0; first < size; first += panel) {
    const Index width = std::min(panel, size - first);
    product.block(first, 0, width, first + width).noalias() =
        upper.block(first, first, width, size - first) *
        upper.block(0, first, first + width, size - first).transpose();
  }
  kernels::mirror(product);
  return product;
}

}  // namespace sacpp
