#pragma once

#include "sacpp/core/types.hpp"

namespace sacpp {

/// a'b, for tall operands. Packing them for the general product does not pay for a few columns.
inline Matrix cross_product(const MatrixView& a, const MatrixView& b) {
  if (a.cols() * b.cols() > 256) return a.transpose() * b;
  Matrix result(a.cols(), b.cols());
  for (Index k = 0; k < b.cols(); ++k) result.col(k).noalias() = a.transpose() * b.col(k);
  return result;
}

}  // namespace sacpp
