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

  /// Adds to each of `out` the sum over that column of `term(value)`, weighted unless `weights` is
  /// null.
  template <class Term>
  SACPP_KERNEL void add_column_sums(const Term& term, const double* weights,
                                    Eigen::Ref<Vector> out) const {
    kernels::Readahead ahead;
    const auto with = [&](const auto& take) {
      Index j = 0;
      for (; j + 4 <= out.size(); j += 4) sum_columns<4>(j, take, out.data(), ahead);
      for (; j < out.size(); ++j) sum_columns<1>(j, take, out.data(), ahead);
    };
    if (weights == nullptr) {
      with([&](Index /*i*/, auto value, auto total) { return kernels::add(term(value), total); });
    } else {
      with([&](Index i, auto value, auto total) {
        return kernels::multiply_add(term(value), kernels::load<decltype(value)>(weights + i),
                                     total);
      });
    }
  }

  /// out = Z theta, over the first columns.
  void times(const Vector& theta, Array& out) const {
    const auto take = [coef = theta.data()](Index j, auto value, auto* sums) {
      sums[0] = kernels::multiply_add(value, kernels::splat<decltype(value)>(coef[j]), sums[0]);
    };
    fold_rows<1>(theta.size(), take, [](const auto* sums) { return sums[0]; }, out);
  }

  /// out += Z' weights, over the first columns. Null weights are 1.
  void add_transposed_times(const double* weights, Eigen::Ref<Vector> out) const {
    add_column_sums([](auto value) { return value; }, weights, out);
  }

 private:
  /// Takes `Count` values' worth of rows at a time, and returns the first row left over.
  template <std::size_t Sums, class Value, Index Count, class Take, class Finish>
  Index fold_groups(Index first, Index width, const Take& take, const Finish& finish, double* out,
                    kernels::Readahead& ahead) const {
    constexpr Index step = sizeof(Value) / sizeof(double);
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
        for (Index k = 0; k < (Count * step + 16) / 32; ++k) ahead.tick();
      }
      SACPP_UNROLL
      for (Index k = 0; k < Count; ++k) kernels::store(out + first + k * step, finish(sums[k]));
    }
    return first;
  }

  /// Keeps four sums going, so that the additions need not wait for each other.
  template <Index Width, class Take>
  void sum_columns(Index first, const Take& take, double* out, kernels::Readahead& ahead) const {
    using namespace kernels;
    constexpr Index depth = 4 / Width;
    std::array<Column, Width> columns;
    SACPP_UNROLL
    for (Index k = 0; k < Width; ++k) columns[k] = columns_[first + k];
    Lanes sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    Index i = 0;
    for (; i + depth * lanes <= rows_; i += depth * lanes) {
      SACPP_UNROLL
      for (Index k = 0; k < 4; ++k) {
        const Index row = i + k / Width * lanes;
        sums[k] = take(row, columns[k % Width].template at<Lanes>(row), sums[k]);
      }
      for (Index k = 0; k < (Width == 1 && lanes >= 8 ? 2 : 1); ++k) ahead.tick();
    }
    if constexpr (Width == 1) {
      for (; i + lanes <= rows_; i += lanes) {
        sums[0] = take(i, columns[0].template at<Lanes>(i), sums[0]);
      }
      sums[0] = add(add(sums[0], sums[1]), add(sums[2], sums[3]));
    }
    SACPP_UNROLL
    for (Index k = 0; k < Width; ++k) {
      double total = sum(sums[k]);
      for (Index row = i; row < rows_; ++row) total = take(row, columns[k].at(row), total);
      out[first + k] += total;
    }
  }

  Index rows_ = 0;
  std::vector<Column> columns_;
};

}  // namespace sacpp
