#pragma once

#include <memory>
#include <vector>

#include "sacpp/detail/kernels/kernels.hpp"

namespace sacpp::detail {

/// A design matrix Z: a view of columns, each standardised as it is read. Solvers reach their rows
/// only through these products and `add_gram`.
class Design {
 public:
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

  /// The caller then sets each new column.
  void reset(Index rows, Index cols) {
    rows_ = rows;
    columns_.resize(cols);
  }

  /// Room for so many computed columns, one after the other. It lives as long as any copy of this.
  double* own_storage(Index count) {
    if (storage_.use_count() != 1) storage_ = std::make_shared<Matrix>();
    storage_->resize(rows_, count);
    return storage_->data();
  }

  /// The first columns, for a kernel.
  Columns left(Index count) const { return {columns_.data(), rows_, count}; }

  auto col(Index j) const {
    const Column& column = columns_[j];
    return (Array::Map(column.raw, rows_) * column.scale + column.shift) + column.origin;
  }

  auto last_col() const { return col(cols() - 1); }

  Vector row(Index i) const {
    Vector values(cols());
    for (Index j = 0; j < cols(); ++j) values[j] = col(j)[i];
    return values;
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

  /// out = Z theta, over as many columns as theta has entries.
  void times(const Vector& theta, Array& out) const {
    out.resize(rows_);
    kernel.times(left(theta.size()), theta.data(), out.data());
  }

  /// out += Z' weights, over as many columns as out has entries.
  void add_transposed_times(const double* weights, Eigen::Ref<Vector> out) const {
    kernel.add_transposed_times(left(out.size()), weights, out.data());
  }

 private:
  Index rows_ = 0;
  std::vector<Column> columns_;
  std::shared_ptr<Matrix> storage_;
};

}  // namespace sacpp::detail
