#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/kernels/kernels.hpp"

// Square matrices that need not be symmetric, such as the Jacobian of a field.

namespace sacpp::detail {

/// a x.
inline Vector times(const Matrix& a, const Vector& x) {
  Vector y = Vector::Zero(a.rows());
  for (Index k = 0; k < a.cols(); ++k) kernel.add_scaled(x[k], &a(0, k), y.data(), a.rows());
  return y;
}

/// The length of a row.
inline double row_norm(const Matrix& a, Index row) {
  double squares = 0;
  for (Index k = 0; k < a.cols(); ++k) squares += a(row, k) * a(row, k);
  return std::sqrt(squares);
}

/// Replaces `a` by the identity, and `right` by right a^-1: Gauss-Jordan elimination on columns,
/// with partial pivoting. False if `a` is exactly singular.
inline bool divide_right(Matrix& right, Matrix& a) {
  const Index size = a.rows();
  for (Index j = 0; j < size; ++j) {
    Index best = j;
    for (Index k = j; k < size; ++k) best = std::abs(a(j, k)) > std::abs(a(j, best)) ? k : best;
    const double pivot = a(j, best);
    if (!(std::abs(pivot) > 0)) return false;
    for (Matrix* matrix : {&a, &right}) {
      for (Index i = 0; i < matrix->rows(); ++i) {
        std::swap((*matrix)(i, j), (*matrix)(i, best));
        (*matrix)(i, j) /= pivot;
      }
    }
    for (Index k = 0; k < size; ++k) {
      const double factor = -a(j, k);
      if (k == j || factor == 0) continue;
      kernel.add_scaled(factor, &a(j, j), &a(j, k), size - j);
      kernel.add_scaled(factor, &right(0, j), &right(0, k), right.rows());
    }
  }
  return true;
}

/// Inverts a matrix whose rows and columns may be in any units. False if it is singular to
/// rounding, once each row and then each column is scaled to a largest entry of 1.
inline bool invert(Matrix a, Matrix& inverse) {
  constexpr double worst_condition = 1e13;  // The inverse then keeps three digits.
  const Index size = a.rows();
  inverse.setZero(size, size);
  if (size == 1) return std::isnormal(inverse(0, 0) = 1 / a(0, 0));
  Vector rows = Vector::Zero(size);
  Vector columns = rows;
  for (Index k = 0; k < size; ++k) {
    for (Index i = 0; i < size; ++i) rows[i] = std::max(rows[i], std::abs(a(i, k)));
  }
  for (Index k = 0; k < size; ++k) {
    for (Index i = 0; i < size; ++i)
      columns[k] = std::max(columns[k], std::abs(a(i, k) /= rows[i]));
    for (Index i = 0; i < size; ++i) a(i, k) /= columns[k];
    inverse(k, k) = 1;
  }
  if (!divide_right(inverse, a)) return false;
  for (Index k = 0; k < size; ++k) {
    for (Index i = 0; i < size; ++i) {
      if (!(std::abs(inverse(i, k)) <= worst_condition)) return false;
      inverse(i, k) = inverse(i, k) / columns[i] / rows[k];
    }
  }
  return true;
}

}  // namespace sacpp::detail
