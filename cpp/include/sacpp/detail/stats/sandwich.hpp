#pragma once

#include "sacpp/detail/linalg/diagonal_run.hpp"

// The root of a sum of independent terms H_i(theta) has the covariance B M B'. The bread B is the
// inverse of the sum's Jacobian, and the meat M is the sum of H_i H_i'. B may also include a linear
// map to the quantities that are reported.

namespace sacpp::detail {

inline Matrix sandwich(const Matrix& bread, const Matrix& meat) {
  return product(times_symmetric(bread, meat), bread, Transposed::right);
}

/// Its diagonal, at half the cost. Rounding never makes an entry negative.
inline Vector sandwich_variances(const Matrix& bread, const Matrix& meat) {
  const Matrix half = times_symmetric(bread, meat);
  Vector variances = Vector::Zero(bread.rows());
  for (Index k = 0; k < bread.cols(); ++k) variances += half.col(k).cwiseProduct(bread.col(k));
  for (double& variance : variances) variance = variance < 0 ? 0 : variance;
  return variances;
}

}  // namespace sacpp::detail
