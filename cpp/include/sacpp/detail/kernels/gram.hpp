#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/detail/kernels/readahead.hpp"
#include "sacpp/detail/kernels/table.hpp"

namespace sacpp::detail::kernels {

/// A stretch of rows, converted to `Scalar` and padded with zeros to whole registers.
template <class Scalar>
class GramOperand {
 public:
  GramOperand(Index rows, Index cols)
      : length_((rows + step - 1) / step * step), values_(length_, cols + 1 + side) {}

  /// False if the values are too large for `Scalar` to hold their products.
  bool read(Columns z, const double* weights, Index first, Index count) {
    weighted_ = weights != nullptr;
    if (weighted_) read_weights(Array::Map(weights + first, count));
    int too_large = 0;
    Readahead ahead;
    for (Index j = 0; j < cols(); ++j) {
      const Column column = z.at[j];
      const double* raw = column.raw + first;
      Scalar* to = &values_(0, j);
      for (Index i = 0; i < count; ++i) {
        to[i] = static_cast<Scalar>((raw[i] * column.scale + column.shift) + column.origin);
        if constexpr (is_single) too_large |= static_cast<int>(std::abs(to[i]) > 1e15F);
      }
      for (Index i = 0; i < count; i += 6 * lanes) ahead.tick<2>();
    }
    values_.bottomLeftCorner(length_ - count, cols() + 1).setZero();
    return too_large == 0;
  }

  SACPP_KERNEL void add_to(Strided<double> gram) {
    constexpr Index band = 256 / sizeof(Scalar) * side;  // It stays in the second-level cache.
    Readahead ahead;
    for (Index top = 0; top < cols(); top += band) {
      const Index bottom = std::min(top + band, cols());
      for (Index col = 0; col < bottom; col += side) {
        const Scalar* left = weighted_ ? weigh(col) : &values_(0, col);
        if (col >= top) add_tile<side, true>(left, col, col, gram, ahead);
        for (Index row = std::max(top, col + side); row < bottom; row += side) {
          add_tile<side, false>(left, row, col, gram, ahead);
        }
      }
    }
  }

 private:
  using Value = LanesOf<Scalar>;
  static constexpr bool is_single = std::is_same_v<Scalar, float>;
  static constexpr Index step = lanes_of<Scalar>;
  /// A tile of side^2 sums and its operands fill the vector registers.
  static constexpr Index side = lanes >= 8 ? 5 : 3;

  /// After the design's columns come the weights, and room for a tile's weighted columns.
  Index cols() const { return values_.cols() - 1 - side; }

  /// In single precision the weights are relative to the largest, and never subnormal.
  void read_weights(const Eigen::Map<const Array>& weights) {
    unit_ = is_single ? std::max(weights.abs().maxCoeff(), 1e-300) : 1;
    const double inverse = 1 / unit_;
    Scalar* to = &values_(0, cols());
    for (Index i = 0; i < weights.size(); ++i) {
      const double share = weights[i] * inverse;
      to[i] = static_cast<Scalar>(is_single && std::abs(share) < 1e-25 ? 0 : share);
    }
  }

  const Scalar* weigh(Index first) {
    const Scalar* weights = &values_(0, cols());
    Scalar* weighted = &values_(0, cols() + 1);
    for (Index k = 0; k < std::min(side, cols() - first); ++k) {
      const Scalar* from = &values_(0, first + k);
      for (Index i = 0, length = length_; i < length; i += step) {
        store(weighted + k * length + i, multiply(load<Value>(from + i), load<Value>(weights + i)));
      }
    }
    return weighted;
  }

  /// Adds the dot products of the `left` columns with those from `row` on, at (row, col).
  template <Index Height, bool OnDiagonal>
  void add_tile(const Scalar* left, Index row, Index col, Strided<double> gram,
                Readahead& ahead) const {
    if constexpr (Height > 1) {
      if (row + Height > cols())
        return add_tile<Height - 1, OnDiagonal>(left, row, col, gram, ahead);
    }
    constexpr Index width = OnDiagonal ? Height : side;
    const Index length = length_;
    const double unit = unit_;
    const Scalar* right = &values_(0, row);
    Value sums[width][Height];
    SACPP_UNROLL
    for (Index a = 0; a < width; ++a) {
      SACPP_UNROLL
      for (Index b = 0; b < Height; ++b) sums[a][b] = splat<Value>(0);
    }
    for (Index i = 0; i < length; i += step) {
      Value held[width];
      SACPP_UNROLL
      for (Index a = 0; a < width; ++a) held[a] = load<Value>(left + a * length + i);
      SACPP_UNROLL
      for (Index b = 0; b < Height; ++b) {
        const auto passing = load<Value>(right + b * length + i);
        SACPP_UNROLL
        for (Index a = 0; a < width; ++a) {
          if (!OnDiagonal || a <= b) sums[a][b] = multiply_add(held[a], passing, sums[a][b]);
        }
      }
      ahead.tick<(width * Height > 12) ? 2 : 1>();
    }
    SACPP_UNROLL
    for (Index a = 0; a < width; ++a) {
      double* out = gram.data + row + (col + a) * gram.stride;
      SACPP_UNROLL
      for (Index b = 0; b < Height; ++b) {
        if (!OnDiagonal || a <= b) out[b] += unit * sum(sums[a][b]);
      }
    }
  }

  Index length_;
  Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic> values_;
  double unit_ = 1;
  bool weighted_ = false;
};

template <class Scalar>
bool add_gram_in(Columns z, const double* weights, Index first, Index count, Strided<double> gram) {
  GramOperand<Scalar> operand(count, z.cols);
  if (!operand.read(z, weights, first, count)) return false;
  operand.add_to(gram);
  return true;
}

/// A block of a stream goes whole, and a longer matrix in stretches that stay in the cache.
inline void add_gram(Columns z, const double* weights, Digits digits, Strided<double> gram) {
  const Index longest = z.rows <= 1100 ? z.rows : 520;
  for (Index first = 0; first < z.rows; first += longest) {
    const Index count = std::min(longest, z.rows - first);
    if (digits == Digits::full || !add_gram_in<float>(z, weights, first, count, gram)) {
      add_gram_in<double>(z, weights, first, count, gram);
    }
  }
}

}  // namespace sacpp::detail::kernels
