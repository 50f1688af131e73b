#pragma once

#include "sacpp/data/panel.hpp"
#include "sacpp/detail/linalg/sparse.hpp"

namespace sacpp {

/// A view of compressed sparse rows, of any index and value types. `panel()` stands for it in a
/// `Table`, which it must outlive. A regression reads only its non-zeros.
class SparseMatrix final : public RowReader {
 public:
  /// Row i has the entries from starts[i] up to starts[i + 1], in ascending columns.
  SparseMatrix(const Panel& starts, const Panel& columns, const Panel& values, Index cols)
      : starts_(starts), columns_(columns), values_(values), cols_(cols) {
    require(starts.rows() >= 1 && starts.cols() == 1 && columns.cols() == 1 && values.cols() == 1,
            "X is a sparse matrix whose arrays are not flat");
  }

  /// Of an Eigen sparse matrix that is compressed and row-major.
  template <class Sparse, class = decltype(std::declval<Sparse>().outerIndexPtr())>
  explicit SparseMatrix(const Sparse& matrix)
      : SparseMatrix(flat(matrix.outerIndexPtr(), matrix.rows() + 1),
                     flat(matrix.innerIndexPtr(), matrix.nonZeros()),
                     flat(matrix.valuePtr(), matrix.nonZeros()), matrix.cols()) {
    static_assert(Sparse::IsRowMajor, "a sparse X must be row-major");
    require(matrix.isCompressed(), "a sparse X must be compressed");
  }

  Panel panel() const { return {*this, starts_.rows() - 1, cols_}; }
  double type_epsilon() const override { return values_.type_epsilon(0); }

  /// Appends `count` rows from `first` on, without the zeros that are stored.
  void append_to(Index first, Index count, detail::SparseBuffer& out) const {
    Matrix starts(count + 1, 1);
    starts_.read(first, starts);
    const auto stored = static_cast<double>(std::min(columns_.rows(), values_.rows()));
    for (Index i = 0; i < count; ++i) {
      require(starts(i) >= 0 && starts(i) <= starts(i + 1) && starts(i + 1) <= stored,
              "X is a sparse matrix whose row ", first + i, " lies outside its arrays");
    }
    const auto base = static_cast<Index>(starts(0));
    Matrix entries(static_cast<Index>(starts(count)) - base, 2);
    columns_.read(base, entries.leftCols(1));
    values_.read(base, entries.rightCols(1));
    int to = out.starts.back();
    out.resize_entries(to + entries.rows());
    for (Index i = 0, e = 0; i < count; ++i) {
      double last = -1;
      for (const Index end = static_cast<Index>(starts(i + 1)) - base; e < end; ++e) {
        require(entries(e, 0) >= last + 1 && entries(e, 0) < static_cast<double>(cols_),
                "X is a sparse matrix whose row ", first + i,
                " has columns that are out of range or not ascending");
        last = entries(e, 0);
        out.columns[to] = static_cast<int>(last);
        out.values[to] = entries(e, 1);
        to += entries(e, 1) != 0 ? 1 : 0;
      }
      out.starts.push_back(to);
    }
    out.resize_entries(to);
  }

  void read(Index first, Eigen::Ref<Matrix> out) const override {
    detail::SparseBuffer rows;
    rows.truncate(0);
    append_to(first, out.rows(), rows);
    for (Index j = 0; j < out.cols(); ++j) std::fill_n(&out(0, j), out.rows(), 0.0);
    for (Index i = 0; i < out.rows(); ++i) {
      for (int e = rows.starts[i]; e < rows.starts[i + 1]; ++e) {
        out(i, rows.columns[e]) = rows.values[e];
      }
    }
  }

 private:
  template <class T>
  static Panel flat(const T* data, Index size) {
    return {data, size, 1, sizeof(T), 0};
  }

  Panel starts_;
  Panel columns_;
  Panel values_;
  Index cols_;
};

}  // namespace sacpp
