#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "sacpp/core/types.hpp"

namespace sacpp::kernels {

namespace detail {

/// Zeroes `width` columns of `rows` from `first` on, and leaves the reflections' vectors there.
/// Returns their strengths.
inline Vector reflect_panel(Matrix& factor, Eigen::Ref<Matrix> rows, Index first, Index width) {
  Vector strengths = Vector::Zero(width);
  for (Index k = first; k < first + width; ++k) {
    auto column = rows.col(k);
    for (Index j = first; j < k; ++j) {
      if (strengths[j - first] == 0) continue;
      const double along = strengths[j - first] * (factor(j, k) + rows.col(j).dot(column));
      factor(j, k) -= along;
      column -= along * rows.col(j);
    }
    const double tail = column.squaredNorm();
    if (tail < std::numeric_limits<double>::min()) continue;
    const double head = factor(k, k);
    const double length = std::copysign(std::sqrt(head * head + tail), -head);
    column *= 1 / (head - length);
    strengths[k - first] = (length - head) / length;
    factor(k, k) = length;
  }
  return strengths;
}

}  // namespace detail

/// Replaces the upper-triangular `factor` by the R of the QR decomposition of [factor; rows].
/// `rows` is used up. A panel's reflections reach the later columns together, as matrix products.
inline void absorb_rows(Matrix& factor, Eigen::Ref<Matrix> rows) {
  constexpr Index panel = 48;
  for (Index first = 0; first < factor.cols(); first += panel) {
    const Index width = std::min(panel, factor.cols() - first);
    const Index rest = factor.cols() - first - width;
    const Vector strengths = detail::reflect_panel(factor, rows, first, width);
    if (rest == 0 || strengths.isZero(0)) continue;

    const auto vectors = rows.middleCols(first, width);
    auto heads = factor.block(first, first + width, width, rest);
    const Matrix overlaps = vectors.transpose() * vectors;
    Matrix along = heads.transpose();
    along.noalias() += rows.rightCols(rest).transpose() * vectors;
    for (Index j = 0; j < width; ++j) {
      along.col(j).noalias() -= along.leftCols(j) * overlaps.col(j).head(j);
      along.col(j) *= strengths[j];
    }
    heads -= along.transpose();
    rows.rightCols(rest).noalias() -= vectors * along.transpose();
  }
}

}  // namespace sacpp::kernels
