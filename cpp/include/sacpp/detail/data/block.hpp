#pragma once

#include <algorithm>
#include <vector>

#include "sacpp/detail/linalg/sparse.hpp"

namespace sacpp::detail {

/// A view of clean rows: finite values and positive weights. The dense ones lie column by column.
struct Block {
  using Values = Eigen::Map<const Matrix, 0, Eigen::OuterStride<>>;

  Block(const double* data, Index rows, Index cols, Index stride, const double* row_weights,
        const double* stream_weights = nullptr)
      : values(data, rows, cols, Eigen::OuterStride<>(stride)),
        weights(row_weights),
        own_weights(stream_weights) {}

  Values values;
  const double* weights;      ///< Null when every row counts once.
  const double* own_weights;  ///< Those that a sample's rows had in the stream; null if the same.
  SparseRows sparse;          ///< Its columns are the ids of regressors: see `Layout`.
  const double* clusters = nullptr;

  Index rows() const { return values.rows(); }
  Index cols() const { return values.cols(); }
  double weight(Index i) const { return weights != nullptr ? weights[i] : 1; }

  Eigen::Map<const Array> col(Index j) const {
    return {values.data() + j * values.outerStride(), rows()};
  }

  Array row_weights() const {
    if (weights == nullptr) return Array::Ones(rows());
    return Array::Map(weights, rows());
  }

  double total_weight() const {
    return weights != nullptr ? Array::Map(weights, rows()).sum() : static_cast<double>(rows());
  }

  /// The sum of a value for each row, times its weight.
  double weighted_sum(const double* per_row) const {
    return weights != nullptr ? kernel.dot(weights, per_row, rows())
                              : Array::Map(per_row, rows()).sum();
  }

  /// Multiplies each entry by its row's weight.
  void weigh(Array& per_row) const {
    if (weights != nullptr) per_row *= Array::Map(weights, rows());
  }

  /// Has this thread fetch these rows while it works on earlier ones.
  void read_ahead() const {
    kernel.start_readahead();
    for (Index j = 0; j < cols(); ++j) {
      kernel.read_ahead(col(j).data(), rows() * Index{sizeof(double)});
    }
    if (!sparse) return;
    kernel.read_ahead(sparse.values + sparse.starts[0],
                      sparse.entries(rows()) * Index{sizeof(double)});
    kernel.read_ahead(sparse.columns + sparse.starts[0],
                      sparse.entries(rows()) * Index{sizeof(int)});
  }

  Block part(Index first, Index count) const {
    const auto from = [&](const double* each) { return each != nullptr ? each + first : nullptr; };
    Block rows(values.data() + first, count, cols(), values.outerStride(), from(weights),
               from(own_weights));
    rows.sparse = sparse.from(first);
    rows.clusters = from(clusters);
    return rows;
  }

  Block column(Index j) const { return {col(j).data(), rows(), 1, values.outerStride(), weights}; }
};

/// Rows in a block of this many columns: enough to repay a Gram update, few enough for the cache,
/// and an odd number of cache lines, so that the columns do not compete for the same sets.
inline Index block_rows(Index columns) {
  if (columns > 256) return 520;
  return std::clamp<Index>(8192 / columns, 256, 1024) / 16 * 16 + 8;
}

/// The same for sparse rows and a method that keeps no matrix: enough to repay a few passes over a
/// parameter of this size.
inline Index sparse_block_rows(Index size) { return std::clamp<Index>(size / 4, 72, 1 << 16); }

/// Owns the rows of one block as they arrive.
class BlockBuffer {
 public:
  /// Room for rows after those held. They count only once they are committed.
  struct Draft {
    Eigen::Block<Matrix> values;
    double* weights;  ///< All 1; null if neither these rows nor earlier ones have weights.
  };

  BlockBuffer() = default;
  explicit BlockBuffer(Index columns) : values_(0, columns) {}

  Index rows() const { return rows_; }
  Index cols() const { return values_.cols(); }
  Index capacity() const { return values_.rows(); }

  Block block() const { return rows_from(0, rows_); }

  /// The first rows of the draft.
  Block drafted(Index count) const { return rows_from(rows_, count); }

  /// Makes room for `count` more rows. Storage doubles, but not past `limit` unless it must.
  void reserve(Index count, Index limit) {
    if (rows_ + count <= capacity()) return;
    const Index size = std::max(rows_ + count, std::min(2 * capacity(), limit));
    Matrix larger(size, cols());
    for (Index j = 0; j < cols(); ++j)
      std::copy_n(values_.col(j).data(), rows_, larger.col(j).data());
    if (weighted_) weights_.conservativeResize(size);
    values_.swap(larger);
  }

  Draft draft(Index count, bool weighted, Index limit) {
    reserve(count, limit);
    if (weighted && !weighted_) {
      weights_.resize(capacity());
      std::fill_n(weights_.data(), rows_, 1.0);
      weighted_ = true;
    }
    if (weighted_) std::fill_n(weights_.data() + rows_, count, 1.0);
    return {values_.block(rows_, 0, count, cols()), weighted_ ? weights_.data() + rows_ : nullptr};
  }

  /// The draft's sparse part, to which its rows are then appended.
  SparseBuffer& draft_sparse() {
    sparse_.truncate(rows_);
    return sparse_;
  }

  /// Room for the draft's clusters.
  double* draft_clusters(Index count) {
    clusters_.resize(rows_ + count);
    return clusters_.data() + rows_;
  }

  /// Gives the sparse columns new ids.
  void renumber(const std::vector<int>& ids) {
    if (!sparse_.starts.empty()) sparse_.truncate(rows_);
    for (int& column : sparse_.columns) column = ids[column];
  }

  /// Copies one row of the draft over an earlier one.
  void move_draft_row(Index from, Index to) {
    for (Index j = 0; j < cols(); ++j) values_(rows_ + to, j) = values_(rows_ + from, j);
    if (weighted_) weights_[rows_ + to] = weights_[rows_ + from];
    if (!clusters_.empty()) clusters_[rows_ + to] = clusters_[rows_ + from];
    if (!sparse_.starts.empty()) sparse_.move_row(rows_ + from, rows_ + to);
  }

  /// A negative count takes rows back.
  void commit(Index count) { rows_ += count; }

  void append(const Block& rows, Index limit) {
    Draft room = draft(rows.rows(), rows.weights != nullptr, limit);
    for (Index j = 0; j < cols(); ++j)
      std::copy_n(rows.col(j).data(), rows.rows(), room.values.col(j).data());
    if (rows.weights != nullptr) std::copy_n(rows.weights, rows.rows(), room.weights);
    if (rows.sparse) draft_sparse().append(rows.sparse, rows.rows());
    if (rows.clusters != nullptr) {
      std::copy_n(rows.clusters, rows.rows(), draft_clusters(rows.rows()));
    }
    commit(rows.rows());
  }

  /// Appends the picked rows, without their weights. Returns their own, all 1, if they are
  /// `weighted`.
  double* append(const Block& rows, const std::vector<int>& picks, bool weighted, Index limit) {
    const auto count = static_cast<Index>(picks.size());
    Draft room = draft(count, weighted, limit);
    const auto pick = [&](const double* from, double* to) {
      for (Index i = 0; i < count; ++i) to[i] = from[picks[i]];
    };
    for (Index j = 0; j < cols(); ++j) pick(rows.col(j).data(), room.values.col(j).data());
    if (rows.sparse) draft_sparse().append(rows.sparse, picks.data(), count);
    if (rows.clusters != nullptr) pick(rows.clusters, draft_clusters(count));
    commit(count);
    return room.weights;
  }

  /// Replaces its rows by those.
  Block gather(const Block& rows, const std::vector<int>& picks) {
    clear();
    clusters_.clear();
    if (cols() != rows.cols()) values_.resize(0, rows.cols());
    append(rows, picks, false, 0);
    return block();
  }

  void clear() {
    rows_ = 0;
    weighted_ = false;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    Matrix values = values_.topRows(rows_);
    Vector weights = Vector::Map(weights_.data(), weighted_ ? rows_ : 0);
    archive("values", values)("weights", weights);
    if (!sparse_.starts.empty()) sparse_.truncate(rows_);
    clusters_.resize(clusters_.empty() ? 0 : rows_);
    archive.added("sparse", sparse_, values.rows()).added("clusters", clusters_);
    if (!archive.loading()) return;
    archive.expect(clusters_.empty() || Index(clusters_.size()) == values.rows());
    archive.expect(values.cols() == cols() && kernel.are_finite(values.data(), values.size()));
    archive.expect(weights.size() == 0 || weights.size() == values.rows());
    for (const double weight : weights) archive.expect(weight > 0 && weight < infinity);
    rows_ = values.rows();
    weighted_ = weights.size() > 0;
    values_.swap(values);
    weights_.swap(weights);
  }

 private:
  Block rows_from(Index first, Index count) const {
    Block rows(values_.data() + first, count, cols(), capacity(),
               weighted_ ? weights_.data() + first : nullptr);
    rows.sparse = sparse_.view().from(first);
    if (!clusters_.empty()) rows.clusters = clusters_.data() + first;
    return rows;
  }

  Matrix values_;
  Vector weights_;
  SparseBuffer sparse_;
  std::vector<double> clusters_;
  Index rows_ = 0;
  bool weighted_ = false;
};

}  // namespace sacpp::detail
