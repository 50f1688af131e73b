#pragma once

#include <vector>

#include "sacpp/detail/base/indices.hpp"
#include "sacpp/detail/data/block.hpp"

namespace sacpp::detail {

/// Where the regressors lie, if some are sparse.
///
/// Each has an id that never changes: the numeric columns of X come first, and then the levels of
/// factors as they arrive. Blocks name their sparse columns by id. A parameter has the regressors
/// seen so far as its features, in the order that users see, so solvers know nothing of factors.
struct Layout {
  Indices dense;                   ///< The ascending ids of a block's dense columns.
  std::vector<int> features = {};  ///< The feature of each id, or -1 if it is none.
  Indices references = {};         ///< The features that are a factor's first level.

  Index feature_of(Index id) const { return id < Index(features.size()) ? features[id] : -1; }

  /// The id of each feature.
  std::vector<int> ids() const {
    std::vector<int> all(features.size() - std::count(features.begin(), features.end(), -1));
    for (int id = 0; id < static_cast<int>(features.size()); ++id) {
      if (features[id] >= 0) all[features[id]] = id;
    }
    return all;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("dense", dense)("features", features)("references", references);
    const auto count = Index(features.size()) - std::count(features.begin(), features.end(), -1);
    std::vector<bool> taken(count);
    for (const int feature : features) {
      archive.expect(feature == -1 || (feature >= 0 && feature < count && !taken[feature]));
      if (feature >= 0) taken[feature] = true;
    }
    for (const Index id : dense) archive.expect(id >= 0 && feature_of(id) >= 0);
    for (const Index feature : references) archive.expect(feature >= 0 && feature < count);
  }
};

/// Copies rows whose dense regressors have the ids `from` to a buffer in which they have the ids
/// `to`. The others become sparse.
inline Block rearranged(const Block& rows, const Indices& from, const Indices& to,
                        BlockBuffer& out) {
  const Index count = rows.rows();
  const Index others = rows.cols() - Index(from.size());  // The offset and y.
  if (out.cols() != Index(to.size()) + others) out = BlockBuffer(Index(to.size()) + others);
  out.clear();
  auto [values, weights] = out.draft(count, rows.weights != nullptr, count);
  std::vector<int> column_of(to.empty() ? 0 : to.back() + 1, -1);
  for (int j = 0; j < static_cast<int>(to.size()); ++j) column_of[to[j]] = j;
  const auto dense_column = [&](Index id) {
    return id < Index(column_of.size()) ? column_of[id] : -1;
  };
  const auto copy = [&, &values = values](Index column, Index target) {
    std::copy_n(rows.col(column).data(), count, &values(0, target));
  };
  for (Index j = 0; j < Index(to.size()); ++j) std::fill_n(&values(0, j), count, 0.0);
  for (Index j = 0; j < others; ++j) copy(Index(from.size()) + j, Index(to.size()) + j);

  // The non-zeros are listed as they are found, and then sorted by row.
  struct Entry {
    int row;
    int id;
    double value;
  };
  std::vector<Entry> entries;
  std::vector<int> found(count);
  for (Index j = 0; j < Index(from.size()); ++j) {
    if (const Index target = dense_column(from[j]); target >= 0) {
      copy(j, target);
      continue;
    }
    const double* const column = rows.col(j).data();
    for (Index k = 0, all = kernel.find_non_zeros(column, count, found.data()); k < all; ++k) {
      entries.push_back({found[k], static_cast<int>(from[j]), column[found[k]]});
    }
  }
  for (int i = 0; rows.sparse && i < count; ++i) {
    for (int e = rows.sparse.starts[i]; e < rows.sparse.starts[i + 1]; ++e) {
      const Entry entry{i, rows.sparse.columns[e], rows.sparse.values[e]};
      const Index target = dense_column(entry.id);
      target >= 0 ? void(values(i, target) = entry.value) : entries.push_back(entry);
    }
  }
  SparseBuffer& sparse = out.draft_sparse();
  sparse.starts.assign(count + 1, 0);
  sparse.resize_entries(Index(entries.size()));
  for (const Entry& entry : entries) ++sparse.starts[entry.row + 1];
  std::partial_sum(sparse.starts.begin(), sparse.starts.end(), sparse.starts.begin());
  std::copy_n(sparse.starts.begin(), count, found.begin());
  for (const Entry& entry : entries) {
    sparse.columns[found[entry.row]] = entry.id;
    sparse.values[found[entry.row]++] = entry.value;
  }
  if (rows.weights != nullptr) std::copy_n(rows.weights, count, weights);
  if (rows.clusters != nullptr) std::copy_n(rows.clusters, count, out.draft_clusters(count));
  out.commit(count);
  return out.block();
}

/// The dense regressors that are worth keeping so, to judge by these rows, whose first `dense`
/// columns are regressors. The others are mostly 0, as dummies are.
inline Indices worth_keeping_dense(const Block& rows, Index dense) {
  // A sparse product costs about eight of a dense one's terms.
  constexpr Index rows_a_non_zero = 8;
  constexpr Index fewest_sparse = 16;  // Fewer do not repay finding their non-zeros.
  Indices kept;
  std::vector<int> found(rows.rows());
  for (Index j = 0; j < dense; ++j) {
    const Index non_zeros = kernel.find_non_zeros(rows.col(j).data(), rows.rows(), found.data());
    if (non_zeros * rows_a_non_zero > rows.rows()) kept.push_back(j);
  }
  return dense - Index(kept.size()) < fewest_sparse ? first_indices(dense) : kept;
}

}  // namespace sacpp::detail
