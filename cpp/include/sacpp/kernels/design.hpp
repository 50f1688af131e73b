#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "sacpp/core/kernel.hpp"
#include "sacpp/kernels/lanes.hpp"
#include "sacpp/kernels/readahead.hpp"

namespace sacpp {

/// A view of columns in working units. Kernels convert each value as they read it, which costs less
/// than storing the converted block.
class Design {
 public:
  /// Its values are (raw * scale + shift) + origin. The bracket is exact in a `Frame`.
  struct Column {
    const double* raw = nullptr;
    double scale = 1;
    double shift = 0;
    double origin = 0;

    template <class Value = double>
    EIGEN_ALWAYS_INLINE Value at(Index i) const {
      using namespace kernels;
      return add(multiply_add(load<Value>(raw + i), splat<Value>(scale), splat<Value>(shift)),
                 splat<Value>(origin));
    }
  };

  Design() = default;

  /// The columns of a matrix in memory, as they are.
  template <class Dense>
  explicit Design(const Dense& matrix) {
    reset(matrix.rows(), matrix.cols());
    for (Index j = 0; j < cols(); ++j) columns_[j].raw = matrix.data() + j * matrix.outerStride();
  }

  Index rows() const { return rows_; }
  Index cols() const { return static_cast<Index>(columns_.size()); }
  const Column& operator[](Index j) const { return columns_[j]; }
  Column& operator[](Index j) { return columns_[j]; }

  /// The caller then sets each column.
  void reset(Index rows, Index cols) {
    rows_ = rows;
    columns_.resize(cols);
  }

  auto col(Index j) const {
    const Column& column = columns_[j];
    return (Array::Map(column.raw, rows_) * column.scale + column.shift) + column.origin;
  }

  auto last_col() const { return col(cols() - 1); }

  Vector row(Index i) const {
    return Vector::NullaryExpr(cols(), [&](Index j) { return columns_[j].at(i); });
  }

  Design part(Index first, Index count) const {
    Design rows = *this;
    rows.rows_ = count;
    for (Column& column : rows.columns_) column.raw += first;
    return rows;
  }

  void write(Matrix& out) const {
    out.resize(rows_, cols());
    for (Index j = 0; j < cols(); ++j) out.col(j) = col(j);
  }

  /// Folds each row's first `width` values: `take(j, value, sums)` updates `Sums` sums, and
  /// `out` gets `finish(sums)`. Both are given vector registers or plain numbers.
  template <std::size_t Sums, class Take, class Finish>
  SACPP_KERNEL void fold_rows(Index width, const Take& take, const Finish& finish,
                              Array& out) const {
    using namespace kernels;
    constexpr Index group = Sums == 1 ? 8 : 4;
    out.resize(rows_);
    Readahead ahead;
    Index i = fold_groups<Sums, Lanes, group>(0, width, take, finish, out.data(), ahead);
    i = fold_groups<Sums, Lanes, 1>(i, width, take, finish, out.data(), ahead);
    fold_groups<Sums, double, 1>(i, width, take, finish, out.data(), ahead);
  }

  /// Folds each of the first `width` columns: `take(i, value, sums)` updates `Sums` sums, which are
  /// added to that column's entry in each of `out`.
  template <std::size_t Sums, class Take>
  SACPP_KERNEL void fold_columns(Index width, const Take& take,
                                 std::array<double*, Sums> out) const {
    kernels::Readahead ahead;
    Index j = 0;
    for (; j + 4 <= width; j += 4) fold_side_by_side<4>(j, take, out, ahead);
    for (; j < width; ++j) fold_side_by_side<1>(j, take, out, ahead);
  }

  /// out = Z theta, over the first columns.
  void times(const Vector& theta, Array& out) const {
    const auto take = [coef = theta.data()](Index j, auto value, auto* sums) {
      sums[0] = kernels::multiply_add(value, kernels::splat<decltype(value)>(coef[j]), sums[0]);
    };
    fold_rows<1>(theta.size(), take, [](const auto* sums) { return sums[0]; }, out);
  }

  /// out += Z' weights, over the first columns.
  void add_transposed_times(const double* weights, Eigen::Ref<Vector> out) const {
    add_transposed_times<1>(out.size(), {weights}, {out.data()});
  }

  /// The same for several vectors of weights in one pass.
  template <std::size_t Sums>
  void add_transposed_times(Index width, std::array<const double*, Sums> weights,
                            std::array<double*, Sums> out) const {
    const auto take = [weights](Index i, auto value, auto* sums) {
      SACPP_UNROLL
      for (std::size_t s = 0; s < Sums; ++s) {
        sums[s] =
            kernels::multiply_add(value, kernels::load<decltype(value)>(weights[s] + i), sums[s]);
      }
    };
    fold_columns<Sums>(width, take, out);
  }

 private:
  /// Takes `Count` values' worth of rows at a time, and returns the first row left over.
  template <std::size_t Sums, class Value, Index Count, class Take, class Finish>
  Index fold_groups(Index first, Index width, const Take& take, const Finish& finish, double* out,
                    kernels::Readahead& ahead) const {
    constexpr Index step = Eigen::internal::unpacket_traits<Value>::size;
    for (; first + Count * step <= rows_; first += Count * step) {
      Value sums[Count][Sums];
      SACPP_UNROLL
      for (Index k = 0; k < Count; ++k) {
        SACPP_UNROLL
        for (std::size_t s = 0; s < Sums; ++s) sums[k][s] = kernels::splat<Value>(0);
      }
      for (Index j = 0; j < width; ++j) {
        const Column column = columns_[j];
        SACPP_UNROLL
        for (Index k = 0; k < Count; ++k) take(j, column.at<Value>(first + k * step), sums[k]);
        if constexpr (Count > 1) ahead.tick<2>();
      }
      SACPP_UNROLL
      for (Index k = 0; k < Count; ++k) kernels::store(out + first + k * step, finish(sums[k]));
    }
    return first;
  }

  /// Takes four registers at a time, so that the additions need not wait for each other.
  template <Index Width, std::size_t Sums, class Take>
  void fold_side_by_side(Index first, const Take& take, const std::array<double*, Sums>& out,
                         kernels::Readahead& ahead) const {
    using namespace kernels;
    constexpr Index depth = 4 / Width;
    const Index rows = rows_;
    std::array<Column, Width> columns;
    SACPP_UNROLL
    for (Index k = 0; k < Width; ++k) columns[k] = columns_[first + k];
    Lanes sums[4][Sums];
    SACPP_UNROLL
    for (std::size_t k = 0; k < 4 * Sums; ++k) sums[k / Sums][k % Sums] = splat(0);
    Index i = 0;
    for (; i + depth * lanes <= rows; i += depth * lanes) {
      SACPP_UNROLL
      for (Index k = 0; k < 4; ++k) {
        const Index row = i + k / Width * lanes;
        take(row, columns[k % Width].template at<Lanes>(row), sums[k]);
      }
      ahead.tick<Width == 1 ? lanes : Sums>();  // A lone column is as slow as its memory.
    }
    if constexpr (Width == 1) {
      for (; i + lanes <= rows; i += lanes) take(i, columns[0].template at<Lanes>(i), sums[0]);
      SACPP_UNROLL
      for (std::size_t s = 0; s < Sums; ++s) {
        sums[0][s] = add(add(sums[0][s], sums[1][s]), add(sums[2][s], sums[3][s]));
      }
    }
    SACPP_UNROLL
    for (std::size_t k = 0; k < Width * Sums; ++k) {
      out[k % Sums][first + k / Sums] += sum(sums[k / Sums][k % Sums]);
    }
    for (Index j = first; i < rows && j < first + Width; ++j) {
      double rest[Sums] = {};
      for (Index row = i; row < rows; ++row) take(row, columns_[j].at(row), rest);
      for (std::size_t s = 0; s < Sums; ++s) out[s][j] += rest[s];
    }
  }

  Index rows_ = 0;
  std::vector<Column> columns_;
};

}  // namespace sacpp
