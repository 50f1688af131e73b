#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "sacpp/detail/linalg/gram.hpp"

namespace sacpp::detail {

/// Zeroes `width` columns of `rows` from `first` on, by the reflections I - tau v v' with
/// v = (1, tail). It leaves the tails in those columns, and returns each tau.
inline Vector reflect_panel(Matrix& factor, Matrix& rows, Index first, Index width) {
  const Index count = rows.rows();
  Vector tau = Vector::Zero(width);
  for (Index k = first; k < first + width; ++k) {
    double* const column = rows.col(k).data();
    for (Index j = first; j < k; ++j) {
      if (tau[j - first] == 0) continue;
      const double* const tail = rows.col(j).data();
      const double along = tau[j - first] * (factor(j, k) + kernel.dot(tail, column, count));
      factor(j, k) -= along;
      kernel.add_scaled(-along, tail, column, count);
    }
    const double squares = kernel.dot(column, column, count);
    if (squares < std::numeric_limits<double>::min()) continue;
    const double head = factor(k, k);
    const double length = std::copysign(std::sqrt(head * head + squares), -head);
    Vector::Map(column, count) *= 1 / (head - length);
    tau[k - first] = (length - head) / length;
    factor(k, k) = length;
  }
  return tau;
}

/// Replaces the upper-triangular `factor` by the R of the QR decomposition of [factor; rows].
/// `rows` is used up. A panel's reflections reach the later columns together, as matrix products.
inline void absorb_rows(Matrix& factor, Matrix& rows) {
  constexpr Index panel = 48;
  for (Index first = 0; first < factor.cols(); first += panel) {
    const Index width = std::min(panel, factor.cols() - first);
    const Index rest = factor.cols() - first - width;
    const Vector tau = reflect_panel(factor, rows, first, width);
    if (rest == 0 || tau.isZero(0)) continue;

    const auto tails = rows.middleCols(first, width);
    auto heads = factor.block(first, first + width, width, rest);
    const Matrix overlaps = gram_matrix(tails);
    Matrix along = heads.transpose();
    add_product(1, rows.rightCols(rest), tails, along, Transposed::left);
    for (Index j = 0; j < width; ++j) {
      add_product(-1, along.leftCols(j), overlaps.block(0, j, j, 1), along.col(j));
      along.col(j) *= tau[j];
    }
    heads -= along.transpose();
    add_product(-1, tails, along, rows.rightCols(rest), Transposed::right);
  }
}

/// The same for the rows of a design, over as many columns as the factor has, each times the root
/// of its weight. Null weights are 1, and the `cleared` columns count as 0.
inline void absorb_design(Matrix& factor, const Design& design, const double* weights,
                          const Indices& cleared = {}) {
  Matrix rows;
  design.write(factor.cols(), rows);
  for (const Index j : cleared) rows.col(j).setZero();
  const Array roots = Array::Map(weights, weights != nullptr ? design.rows() : 0).sqrt();
  for (Index j = 0; j < rows.cols(); ++j) Array::Map(&rows(0, j), roots.size()) *= roots;
  absorb_rows(factor, rows);
}

/// Adds this to the first diagonal entries of R'R.
inline void absorb_diagonal(Matrix& factor, const Vector& diagonal) {
  Matrix rows = Matrix::Zero(diagonal.size(), factor.cols());
  for (Index j = 0; j < diagonal.size(); ++j) rows(j, j) = std::sqrt(diagonal[j]);
  absorb_rows(factor, rows);
}

}  // namespace sacpp::detail
