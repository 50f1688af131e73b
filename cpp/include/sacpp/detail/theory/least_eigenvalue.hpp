#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sacpp/detail/kernels/kernels.hpp"

namespace sacpp::detail {

/// Reflects a symmetric matrix to a tridiagonal one with the same eigenvalues, by Householder's
/// method. Only its diagonal and the entries just below hold the result.
inline void tridiagonalise(Matrix& a) {
  for (Index k = 0, n = a.rows() - 1; n > 1; ++k, --n) {
    double* column = &a(k + 1, k);
    const double norm = std::copysign(std::sqrt(kernel.dot(column, column, n)), column[0]);
    if (norm == 0) continue;
    // The reflection is 1 - v v' / h. The block B below and to the right becomes B - v q' - q v',
    // where q = p - v (v'p) / (2 h) and p = B v / h.
    std::vector<double> v(column, column + n);
    std::vector<double> q(n);
    v[0] += norm;
    const double h = norm * v[0];
    for (Index j = 0; j < n; ++j) q[j] = kernel.dot(&a(k + 1, k + 1 + j), v.data(), n) / h;
    kernel.add_scaled(-kernel.dot(v.data(), q.data(), n) / (2 * h), v.data(), q.data(), n);
    for (Index j = 0; j < n; ++j) {
      kernel.add_scaled(-q[j], v.data(), &a(k + 1, k + 1 + j), n);
      kernel.add_scaled(-v[j], q.data(), &a(k + 1, k + 1 + j), n);
    }
    column[0] = -norm;
  }
}

/// Of a finite symmetric matrix: the least x at which A - x has a pivot that is not positive, by
/// bisection.
inline double least_eigenvalue(Matrix a) {
  double unit = 0;
  for (Index i = 0; i < a.size(); ++i) unit = std::max(unit, std::abs(a.data()[i]));
  if (unit == 0) return 0;
  for (Index i = 0; i < a.size(); ++i) a.data()[i] /= unit;
  tridiagonalise(a);
  const auto is_below = [&](double x) {
    double pivot = a(0, 0) - x;
    for (Index k = 1; k < a.rows() && pivot > 0; ++k)
      pivot = a(k, k) - x - a(k, k - 1) * a(k, k - 1) / pivot;
    return pivot > 0;
  };
  double high = static_cast<double>(a.rows()) + 1;  // No eigenvalue passes a row's absolute sum.
  double low = -high;
  for (double middle = 0; middle > low && middle < high; middle = (low + high) / 2) {
    (is_below(middle) ? low : high) = middle;
  }
  return unit * high;
}

}  // namespace sacpp::detail
