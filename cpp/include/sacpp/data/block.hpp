#pragma once

#include <algorithm>
#include <vector>

#include "sacpp/data/table.hpp"
#include "sacpp/detail/base/scratch.hpp"

namespace sacpp {

/// A view of clean rows, column by column: finite values (X, then y) and positive weights.
struct Block {
  using Values = Eigen::Map<const Matrix, 0, Eigen::OuterStride<>>;

  Block(const double* data, Index rows, Index cols, Index stride, const double* row_weights)
      : values(data, rows, cols, Eigen::OuterStride<>(stride)), weights(row_weights) {}

  Values values;
  const double* weights;  ///< Null when every row counts once.

  Index rows() const { return values.rows(); }
  Index cols() const { return values.cols(); }
  double weight(Index i) const { return weights != nullptr ? weights[i] : 1; }

  double total_weight() const {
    return weights != nullptr ? Array::Map(weights, rows()).sum() : static_cast<double>(rows());
  }

  /// Multiplies each entry by its row's weight.
  void weigh(Array& per_row) const {
    if (weights != nullptr) per_row *= Array::Map(weights, rows());
  }

  /// Has this thread fetch these rows while it works on earlier ones.
  void read_ahead() const {
    kernel.start_readahead();
    for (Index j = 0; j < cols(); ++j) {
      kernel.read_ahead(values.col(j).data(), rows() * Index{sizeof(double)});
    }
  }

  Block part(Index first, Index count) const {
    return {values.data() + first, count, cols(), values.outerStride(),
            weights != nullptr ? weights + first : nullptr};
  }

  /// Copies the picked rows, without weights, to the top of `out`, which grows if it must.
  Block gather(const std::vector<int>& picks, Matrix& out) const {
    const auto count = static_cast<Index>(picks.size());
    if (out.rows() < count || out.cols() != cols()) out.resize(count, cols());
    for (Index j = 0; j < cols(); ++j) {
      for (Index i = 0; i < count; ++i) out(i, j) = values(picks[i], j);
    }
    return {out.data(), count, cols(), out.rows(), nullptr};
  }

  Block column(Index j) const {
    return {values.data() + j * values.outerStride(), rows(), 1, values.outerStride(), weights};
  }
};

/// Rows in a block of this many columns: enough to repay a Gram update, few enough for the cache,
/// and an odd number of cache lines, so that the columns do not compete for the same sets.
inline Index block_rows(Index columns) {
  if (columns > 256) return 520;
  return std::clamp<Index>(8192 / columns, 256, 1024) / 16 * 16 + 8;
}

/// Owns the rows of one block as they arrive.
class BlockBuffer {
 public:
  BlockBuffer() = default;
  explicit BlockBuffer(Index columns) : values_(0, columns) {}

  Index rows() const { return rows_; }
  Index cols() const { return values_.cols(); }
  Index capacity() const { return values_.rows(); }

  Block block() const {
    return {values_.data(), rows_, cols(), capacity(), weighted_ ? weights_.data() : nullptr};
  }

  /// Makes room for `count` more rows. Storage doubles, but not past `limit` unless it must.
  void reserve(Index count, Index limit) {
    if (rows_ + count <= capacity()) return;
    const Index size = std::max(rows_ + count, std::min(2 * capacity(), limit));
    Matrix larger(size, cols());
    larger.topRows(rows_) = values_.topRows(rows_);
    values_.swap(larger);
    if (weighted_) weights_.conservativeResize(size);
  }

  /// Reads rows of a table into the room after the rows held. They count only once committed.
  Block draft(const Table& table, Index first, Index count, Index limit) {
    reserve(count, limit);
    table.read(first, values_.middleRows(rows_, count));
    double* weights = draft_weights(count, table.weights.has_value());
    if (table.weights) table.weights->read(first, Matrix::Map(weights, count, 1));
    return {&values_(rows_, 0), count, cols(), capacity(), weights};
  }

  /// Copies one row of the draft over another.
  void move_draft_row(Index from, Index to) {
    values_.row(rows_ + to) = values_.row(rows_ + from);
    if (weighted_) weights_[rows_ + to] = weights_[rows_ + from];
  }

  /// A negative count takes rows back.
  void commit(Index count) { rows_ += count; }

  void append(const Block& rows, Index limit) {
    reserve(rows.rows(), limit);
    values_.middleRows(rows_, rows.rows()) = rows.values;
    double* weights = draft_weights(rows.rows(), rows.weights != nullptr);
    if (rows.weights != nullptr) std::copy_n(rows.weights, rows.rows(), weights);
    commit(rows.rows());
  }

  void clear() {
    rows_ = 0;
    weighted_ = false;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    if (!archive.loading()) {
      values_.bottomRows(capacity() - rows_).setZero();
      weights_.conservativeResize(weighted_ ? capacity() : 0);
      if (weighted_) weights_.tail(capacity() - rows_).setZero();
    }
    archive("rows", rows_)("weighted", weighted_)("values", values_)("weights", weights_);
    archive.expect(rows_ >= 0 && rows_ <= capacity() &&
                   weights_.size() == (weighted_ ? capacity() : 0));
    archive.expect(all_finite(values_) && all_finite(weights_));
    archive.expect(!weighted_ || (weights_.head(rows_).array() > 0).all());
  }

 private:
  /// Null if neither these rows nor earlier ones have weights.
  double* draft_weights(Index count, bool weighted) {
    if (weighted && !weighted_) {
      weights_.resize(capacity());
      weights_.head(rows_).setOnes();
      weighted_ = true;
    }
    if (!weighted_) return nullptr;
    weights_.segment(rows_, count).setOnes();
    return weights_.data() + rows_;
  }

  Matrix values_;
  Vector weights_;
  Index rows_ = 0;
  bool weighted_ = false;
};

}  // namespace sacpp
