#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "sacpp/core/errors.hpp"
#include "sacpp/detail/linalg/rows.hpp"

namespace sacpp {

/// Rows that do not lie in memory as plain numbers, and are made as they are read. Threads may read
/// at once, and rows may be read again.
class RowReader {
 public:
  virtual ~RowReader() = default;

  /// Fills `out` with the rows from `first` on.
  virtual void read(Index first, Eigen::Ref<Matrix> out) const = 0;

  /// The machine epsilon of the type that the numbers are stored in.
  virtual double type_epsilon() const { return std::numeric_limits<double>::epsilon(); }
};

/// A view of numbers of any arithmetic type, with any strides. They become doubles as they are
/// read.
class Panel {
 public:
  /// The strides are in bytes.
  template <class T>
  Panel(const T* data, Index rows, Index cols, Index row_stride, Index col_stride)
      : data_(reinterpret_cast<const char*>(data)),
        rows_(rows),
        cols_(cols),
        row_stride_(row_stride),
        col_stride_(col_stride),
        item_size_(sizeof(T)),
        convert_(&convert<T>),
        epsilon_(std::max<double>(std::numeric_limits<T>::epsilon(),
                                  std::numeric_limits<double>::epsilon())),
        doubles_(std::is_same_v<T, double> &&
                 (reinterpret_cast<std::uintptr_t>(data) | row_stride | col_stride) % word == 0) {}

  /// Any Eigen matrix, vector, map or block that lies in memory.
  template <class Dense, class T = typename Dense::Scalar>
  Panel(const Dense& dense)
      : Panel(dense.data(), dense.rows(), dense.cols(), dense.rowStride() * Index{sizeof(T)},
              dense.colStride() * Index{sizeof(T)}) {}

  Panel(const RowReader& reader, Index rows, Index cols)
      : rows_(rows), cols_(cols), epsilon_(reader.type_epsilon()), reader_(&reader) {}

  /// Null if the numbers lie in memory.
  const RowReader* reader() const { return reader_; }

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

  /// For numbers that the caller has converted: the machine epsilon of the type that each column
  /// had before. A regression drops a column that others explain to within that rounding. The array
  /// must outlive the panel.
  Panel& converted_from(const double* epsilons) {
    epsilons_ = epsilons;
    return *this;
  }

  double type_epsilon(Index j) const {
    return epsilons_ != nullptr ? std::max(epsilon_, epsilons_[j]) : epsilon_;
  }

  /// False if every column has the digits of a double.
  bool may_be_narrow() const {
    return epsilons_ != nullptr || epsilon_ > std::numeric_limits<double>::epsilon();
  }

  Panel transposed() const {
    Panel turned = *this;
    turned.epsilons_ = nullptr;
    std::swap(turned.rows_, turned.cols_);
    std::swap(turned.row_stride_, turned.col_stride_);
    return turned;
  }

  /// Whether these are doubles that can be read in place, a column or a row at a time.
  bool has_plain_columns() const { return doubles_ && row_stride_ == word; }
  bool has_plain_rows() const { return doubles_ && (col_stride_ == word || cols_ == 1); }

  /// Whether each row, of any type, starts where the one before it ends.
  bool has_packed_rows() const {
    return reader_ == nullptr && (col_stride_ == item_size_ || cols_ == 1) &&
           (row_stride_ == cols_ * item_size_ || rows_ == 1);
  }

  const double* row(Index i) const { return reinterpret_cast<const double*>(at(i)); }
  Index row_step() const { return row_stride_ / word; }
  Index col_step() const { return col_stride_ / word; }

  /// Tells this thread's kernels of those of these rows that exist and lie densely.
  void expect(Index first, Index count) const {
    count = std::min(count, rows_ - first);
    if (count <= 0 || reader_ != nullptr) return;
    if (row_stride_ == item_size_) {
      for (Index j = 0; j < cols_; ++j) {
        detail::kernel.read_ahead(at(first) + j * col_stride_, count * item_size_);
      }
    } else if (row_stride_ > 0 && row_stride_ <= 2 * cols_ * item_size_ + 64) {
      detail::kernel.read_ahead(at(first), count * row_stride_);
    }
  }

  /// Fills `out` with packed rows from `first` on, one after the other.
  void read_packed(Index first, Index count, double* out) const {
    convert_(at(first), item_size_, count * cols_, out);
  }

  /// Fills `out` with the rows from `first` on.
  void read(Index first, Eigen::Ref<Matrix> out) const {
    if (reader_ != nullptr) return reader_->read(first, out);
    if (has_plain_rows() && cols_ > 1) return detail::transpose(row(first), row_step(), out);
    if (has_packed_rows() && cols_ > 1) {
      Vector rows(out.size());
      read_packed(first, out.rows(), rows.data());
      return detail::transpose(rows.data(), cols_, out);
    }
    // A few rows at a time, so that rows which lie side by side are fetched once.
    const Index step = std::abs(row_stride_) <= word ? out.rows() : 64;
    for (Index i = 0; i < out.rows(); i += step) {
      for (Index j = 0; j < cols_; ++j) {
        convert_(at(first + i) + j * col_stride_, row_stride_, std::min(step, out.rows() - i),
                 &out(i, j));
      }
    }
  }

 private:
  static constexpr Index word = sizeof(double);

  const char* at(Index i) const { return data_ + i * row_stride_; }

  template <class T>
  static void convert(const char* from, Index stride, Index count, double* to) {
    if (std::is_same_v<T, double> && stride == word)
      return void(std::memcpy(to, from, count * word));
    const auto copy = [&](auto step) {
      for (Index i = 0; i < count; ++i) {
        T value;
        std::memcpy(&value, from + i * step, sizeof value);
        to[i] = static_cast<double>(value);
      }
    };
    if (stride == Index{sizeof(T)}) return copy(std::integral_constant<Index, sizeof(T)>());
    copy(stride);
  }

  const char* data_ = nullptr;
  Index rows_;
  Index cols_;
  Index row_stride_ = 0;
  Index col_stride_ = 0;
  Index item_size_ = 0;
  void (*convert_)(const char*, Index, Index, double*) = nullptr;
  double epsilon_ = std::numeric_limits<double>::epsilon();
  const double* epsilons_ = nullptr;
  bool doubles_ = false;
  const RowReader* reader_ = nullptr;
};

}  // namespace sacpp
