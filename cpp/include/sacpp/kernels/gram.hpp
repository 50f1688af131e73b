#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "sacpp/kernels/design.hpp"

namespace sacpp::kernels {

/// The precision of the products in a Gram update. Single is twice as fast, and errs by 1e-7 of the
/// diagonal. It is for Hessians that only steer a solver, or that multiply a short step.
enum class Digits : std::uint8_t { single, full };

/// Up to these many columns, single precision saves too little to be worth its checks.
inline constexpr Index narrow = 8;

namespace detail {

/// A stretch of rows, converted to `Scalar` and padded with zeros to whole registers.
template <class Scalar>
class GramOperand {
 public:
  GramOperand(Index rows, Index cols)
      : length_((rows + step - 1) / step * step), values_(length_, cols + 1 + side) {}

  /// False if the values are too large for `Scalar` to hold their products.
  bool read(const Design& z, const double* weights, Index first, Index count) {
    weighted_ = weights != nullptr;
    if (weighted_) read_weights(Array::Map(weights + first, count));
    int too_large = 0;
    Readahead ahead;
    for (Index j = 0; j < cols(); ++j) {
      const Design::Column column = z[j];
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

  SACPP_KERNEL void add_to(Matrix& gram) {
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
  void add_tile(const Scalar* left, Index row, Index col, Matrix& gram, Readahead& ahead) const {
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
      double* out = &gram(row, col + a);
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
bool add_gram(const Design& z, const double* weights, Index first, Index count, Matrix& gram) {
  GramOperand<Scalar> operand(count, gram.cols());
  if (!operand.read(z, weights, first, count)) return false;
  operand.add_to(gram);
  return true;
}

}  // namespace detail

/// Adds Z' diag(weights) Z to the lower triangle of `gram`, over as many columns as that has. The
/// weights may have any sign; null means 1.
inline void add_gram(const Design& z, const double* weights, Matrix& gram,
                     Digits digits = Digits::full) {
  const Index longest = z.rows() <= 1100 ? z.rows() : 520;
  for (Index first = 0; first < z.rows(); first += longest) {
    const Index count = std::min(longest, z.rows() - first);
    if (digits == Digits::full || !detail::add_gram<float>(z, weights, first, count, gram)) {
      detail::add_gram<double>(z, weights, first, count, gram);
    }
  }
}

/// Makes `gram` a square whose lower triangle is 0.
inline void clear_lower(Matrix& gram, Index size) {
  if (gram.rows() != size || gram.cols() != size || size < 64) {
    gram.setZero(size, size);
  } else {
    for (Index j = 0; j < size; ++j) gram.col(j).tail(size - j).setZero();
  }
}

inline void add_lower(const Matrix& more, Matrix& gram) {
  for (Index j = 0, rest = gram.rows(); rest > 0; ++j, --rest) {
    const double* from = &more(j, j);
    double* to = &gram(j, j);
    for (Index i = 0; i < rest; ++i) to[i] += from[i];
  }
}

/// Copies the lower triangle over the upper one, in tiles that stay in the cache.
inline void mirror(Matrix& gram) {
  for (Index top = 0; top < gram.rows(); top += 32) {
    for (Index j = top + 1; j < gram.cols(); ++j) {
      for (Index i = top; i < std::min(top + 32, j); ++i) gram(i, j) = gram(j, i);
    }
  }
}

}  // namespace sacpp::kernels
