#pragma once

#include <memory>
#include <vector>

#include "sacpp/detail/base/indices.hpp"
#include "sacpp/detail/linalg/products.hpp"
#include "sacpp/detail/linalg/sparse.hpp"

namespace sacpp::detail {

/// A design matrix Z: a view of dense columns, each standardised as it is read, and perhaps of
/// sparse rows. Solvers reach their rows only through these products and `add_gram`.
///
/// The regressors are the first `width` dense columns. With a sparse part they are instead the
/// first `places().size()` of them, each at its place among the entries of a parameter, and the
/// sparse rows hold the other entries. Dense columns after the regressors are the caller's own.
class Design {
 public:
  /// The rows that have a regressor which the design lacks.
  std::vector<int> incomplete_rows;

  Design() = default;

  /// The columns of a matrix in memory, as they are.
  template <class Dense>
  explicit Design(const Dense& matrix) {
    reset(matrix.rows(), matrix.cols());
    for (Index j = 0; j < cols(); ++j) columns_[j].raw = matrix.data() + j * matrix.outerStride();
  }

  Index rows() const { return rows_; }

  // The dense columns.
  Index cols() const { return static_cast<Index>(columns_.size()); }
  const Column& operator[](Index j) const { return columns_[j]; }
  Column& operator[](Index j) { return columns_[j]; }
  Columns left(Index count) const { return {columns_.data(), rows_, count}; }
  auto col(Index j) const {
    const Column& column = columns_[j];
    return (Array::Map(column.raw, rows_) * column.scale + column.shift) + column.origin;
  }
  auto last_col() const { return col(cols() - 1); }

  const SparseRows& sparse() const { return sparse_; }
  const Indices& places() const { return places_; }

  /// How many of `width` regressors are dense, and the entry that each is.
  Index dense(Index width) const { return sparse_ ? Index(places_.size()) : width; }
  Index place(Index j) const { return sparse_ ? places_[j] : j; }

  /// The dense column that an entry is. If it is sparse, that is the one after the regressors.
  Index column_of(Index entry) const {
    return sparse_ ? std::find(places_.begin(), places_.end(), entry) - places_.begin() : entry;
  }

  /// The caller then sets each new column.
  void reset(Index rows, Index cols) {
    rows_ = rows;
    columns_.resize(cols);
    sparse_ = {};
    incomplete_rows.clear();
  }

  void set_sparse(const SparseRows& rows, const Indices& places) {
    sparse_ = rows;
    places_ = places;
  }

  // Room for computed parts. It lives as long as any copy of this.

  SparseBuffer& own_sparse() {
    if (sparse_storage_.use_count() != 1) sparse_storage_ = std::make_shared<SparseBuffer>();
    return *sparse_storage_;
  }

  /// For so many columns, one after the other.
  double* own_storage(Index count) {
    if (storage_.use_count() != 1) storage_ = std::make_shared<Matrix>();
    storage_->resize(rows_, count);
    return storage_->data();
  }

  /// Makes a regressor this dense column. The sparse part, if any, must be the design's own.
  void replace(Index entry, const Column& column) {
    const Index j = column_of(entry);
    if (!sparse_ || j < Index(places_.size())) return void(columns_[j] = column);
    columns_.insert(columns_.begin() + j, column);
    places_.push_back(entry);
    SparseBuffer& own = *sparse_storage_;
    for (std::size_t e = 0; e < own.values.size(); ++e) {
      if (own.columns[e] == entry) own.values[e] = 0;
    }
  }

  Design part(Index first, Index count) const {
    Design rows = *this;
    rows.rows_ = count;
    rows.sparse_ = sparse_.from(first);
    for (Column& column : rows.columns_) column.raw += first;
    return rows;
  }

  /// Writes the first dense columns.
  void write_dense(Index count, Matrix& out) const {
    out.resize(rows_, count);
    for (Index j = 0; j < count; ++j) out.col(j) = col(j);
  }

  /// The dense regressors, one column a row, and then zeros up to a multiple of `run`.
  Matrix dense_by_row(Index width, Index run = 1) const {
    Matrix by_row = Matrix::Zero((dense(width) + run - 1) / run * run, rows_);
    for (Index j = 0; j < dense(width); ++j) by_row.row(j) = col(j).transpose();
    return by_row;
  }

  /// Writes every regressor, at the cost of a dense design.
  void write(Index width, Matrix& out) const {
    if (!sparse_) return write_dense(width, out);
    out.setZero(rows_, width);
    for (Index j = 0; j < dense(width); ++j) out.col(places_[j]) = col(j);
    for_each_entry([&](Index i, Index entry, double value) { out(i, entry) += value; });
  }

  /// Calls `visit(row, entry, value)` for the sparse part.
  template <class Visit>
  void for_each_entry(const Visit& visit) const {
    for (Index i = 0; sparse_ && i < rows_; ++i) {
      for (int e = sparse_.starts[i]; e < sparse_.starts[i + 1]; ++e) {
        visit(i, sparse_.columns[e], sparse_.values[e]);
      }
    }
  }

  /// out = Z theta.
  void times(const double* theta, Index width, double* out) const {
    if (!sparse_) return kernel.times(left(width), theta, out);
    kernel.times(left(dense(width)), at_places(theta, width, 1).data(), out);
    kernel.add_sparse_times(sparse_, rows_, theta, out);
  }

  void times(const Vector& theta, Array& out) const {
    out.resize(rows_);
    times(theta.data(), theta.size(), out.data());
  }

  /// out += Z' weights.
  void add_transposed_times(const double* weights, Index width, double* out) const {
    if (!sparse_) return kernel.add_transposed_times(left(width), weights, out);
    Vector sums = Vector::Zero(dense(width));
    kernel.add_transposed_times(left(sums.size()), weights, sums.data());
    for (Index j = 0; j < sums.size(); ++j) out[places_[j]] += sums[j];
    kernel.add_sparse_transposed_times(sparse_, rows_, weights, width, out);
  }

  void add_transposed_times(const double* weights, Vector& out) const {
    add_transposed_times(weights, out.size(), out.data());
  }

  /// out = sum_j a_j z_j^2 + (b'z)^2 + (c'z)^2 for each row z. The columns of `abc` are a, b and c.
  void quadratic_form(const Matrix& abc, double* out) const {
    const Index width = abc.rows();
    if (!sparse_) return kernel.quadratic_form(left(width), abc.data(), out);
    Matrix terms = at_places(abc.data(), width, 3);
    Array b(rows_);
    Array c(rows_);
    times(abc.col(1).data(), width, b.data());
    times(abc.col(2).data(), width, c.data());
    std::fill_n(terms.data() + terms.rows(), 2 * terms.rows(), 0.0);
    kernel.quadratic_form(left(terms.rows()), terms.data(), out);
    Array::Map(out, rows_) += b.square() + c.square();
    if (Vector::Map(abc.data(), width).isZero(0)) return;
    const Array squares =
        Array::Map(sparse_.values + sparse_.starts[0], sparse_.entries(rows_)).square();
    std::vector<int> starts(sparse_.starts, sparse_.starts + rows_ + 1);
    for (int& start : starts) start -= sparse_.starts[0];
    kernel.add_sparse_times({starts.data(), sparse_.columns + sparse_.starts[0], squares.data()},
                            rows_, abc.data(), out);
  }

  /// B z for each row z, one column a row.
  Matrix mapped(const MatrixView& b) const {
    Matrix columns;
    write_dense(dense(b.cols()), columns);
    if (!sparse_) return product(b, columns, Transposed::right);
    Matrix of_dense(b.rows(), columns.cols());
    for (Index j = 0; j < columns.cols(); ++j) of_dense.col(j) = b.col(places_[j]);
    Matrix out = product(of_dense, columns, Transposed::right);
    for_each_entry([&](Index i, Index entry, double value) {
      kernel.add_scaled(value, b.data() + entry * b.outerStride(), &out(0, i), b.rows());
    });
    return out;
  }

  /// z'a for each row z and its own column a.
  Array paired_with(const MatrixView& a) const {
    const Matrix by_row = dense_by_row(a.rows());
    Array out = Array::Zero(rows_);
    for (Index i = 0; i < rows_; ++i) {
      if (!sparse_) out[i] = kernel.dot(&by_row(0, i), a.data() + i * a.outerStride(), a.rows());
      for (Index j = 0; sparse_ && j < by_row.rows(); ++j)
        out[i] += by_row(j, i) * a(places_[j], i);
    }
    for_each_entry([&](Index i, Index entry, double value) { out[i] += value * a(entry, i); });
    return out;
  }

  /// z'A z for each row z.
  Array forms(const MatrixView& a) const {
    const Index count = dense(a.cols());
    Matrix columns;
    write_dense(count, columns);
    Matrix of_dense(count, count);
    for (Index k = 0; k < count; ++k) {
      for (Index j = 0; j < count; ++j) of_dense(j, k) = a(place(j), place(k));
    }
    const Matrix half = product(columns, of_dense);
    Array out = Array::Zero(rows_);
    for (Index j = 0; j < count; ++j) out += half.col(j).array() * columns.col(j).array();
    for_each_entry([&](Index i, Index entry, double value) {
      double sum = 0;
      for (Index j = 0; j < count; ++j) {
        sum += columns(i, j) * (a(entry, places_[j]) + a(places_[j], entry));
      }
      for (int e = sparse_.starts[i]; e < sparse_.starts[i + 1]; ++e) {
        sum += sparse_.values[e] * a(sparse_.columns[e], entry);
      }
      out[i] += value * sum;
    });
    return out;
  }

 private:
  /// The dense regressors' rows of a matrix that has `width` rows.
  Matrix at_places(const double* matrix, Index width, Index cols) const {
    Matrix picked(dense(width), cols);
    for (Index k = 0; k < cols; ++k) {
      for (Index j = 0; j < picked.rows(); ++j) picked(j, k) = matrix[k * width + places_[j]];
    }
    return picked;
  }

  Index rows_ = 0;
  std::vector<Column> columns_;
  SparseRows sparse_;
  Indices places_;
  std::shared_ptr<Matrix> storage_;
  std::shared_ptr<SparseBuffer> sparse_storage_;
};

}  // namespace sacpp::detail
