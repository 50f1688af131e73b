#pragma once

#include <algorithm>
#include <array>

#include "sacpp/kernels/lanes.hpp"

namespace sacpp::kernels {

namespace detail {

/// A tile of side^2 sums and its operands fill the vector registers.
inline constexpr Index side = lanes >= 8 ? 4 : 3;
using Columns = std::array<const double*, side>;

/// Columns from `first` on; past the matrix's edge the last one repeats.
inline Columns columns_from(const MatrixView& matrix, Index first) {
  Columns columns;
  for (Index k = 0; k < side; ++k) {
    columns[k] = matrix.data() + std::min(first + k, matrix.cols() - 1) * matrix.outerStride();
  }
  return columns;
}

/// Adds the dot products of `left` with `right` to the tile of `out` at (row, col).
inline void add_tile(const Columns& left, const Columns& right, Index length, Matrix& out,
                     Index row, Index col, Readahead& upcoming) {
  Lanes sums[side][side];
  for (auto& line : sums) {
    for (Lanes& entry : line) entry = splat(0);
  }
  Index i = 0;
  for (; i + lanes <= length; i += lanes) {
    Lanes held[side];
    for (Index a = 0; a < side; ++a) held[a] = load(left[a] + i);
    for (Index b = 0; b < side; ++b) {
      const Lanes passing = load(right[b] + i);
      for (Index a = 0; a < side; ++a) sums[a][b] = multiply_add(held[a], passing, sums[a][b]);
    }
    upcoming.tick();
  }
  Eigen::Matrix<double, side, side> dots;
  for (Index a = 0; a < side; ++a) {
    for (Index b = 0; b < side; ++b) dots(b, a) = sum(sums[a][b]);
  }
  for (; i < length; ++i) {
    for (Index a = 0; a < side; ++a) {
      for (Index b = 0; b < side; ++b) dots(b, a) += left[a][i] * right[b][i];
    }
  }
  const Index height = std::min(side, out.rows() - row);
  const Index width = std::min(side, out.cols() - col);
  if (height == side && width == side) {
    out.block<side, side>(row, col) += dots;
  } else {
    out.block(row, col, height, width) += dots.topLeftCorner(height, width);
  }
}

}  // namespace detail

/// Adds Z' diag(weights) Z to the lower triangle of `gram`, and leaves scraps above it. The weights
/// may have any sign; null means 1.
inline void add_gram(const MatrixView& z, const double* weights, Matrix& gram) {
  using detail::side;
  constexpr Index band = 32 * side;  // These many columns stay in the second-level cache.
  const Index rows = z.rows();
  Matrix weighted(weights != nullptr ? (rows + 7) / 8 * 8 : 0, side);
  Readahead upcoming = Readahead::current();
  for (Index top = 0; top < z.cols(); top += band) {
    const Index bottom = std::min(top + band, z.cols());
    for (Index col = 0; col < bottom; col += side) {
      detail::Columns left = detail::columns_from(z, col);
      if (weights != nullptr) {
        for (Index k = 0; k < side; ++k) {
          weighted.col(k).head(rows) = Array::Map(left[k], rows) * Array::Map(weights, rows);
        }
        left = detail::columns_from(weighted, 0);
      }
      for (Index row = std::max(top, col); row < bottom; row += side) {
        detail::add_tile(left, detail::columns_from(z, row), rows, gram, row, col, upcoming);
      }
    }
  }
  Readahead::current() = upcoming;
}

/// Copies the lower triangle over the upper one.
inline void mirror(Matrix& gram) {
  for (Index j = 1; j < gram.cols(); ++j) gram.col(j).head(j) = gram.row(j).head(j).transpose();
}

}  // namespace sacpp::kernels
