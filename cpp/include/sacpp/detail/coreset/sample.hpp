#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/detail/data/reservoir.hpp"
#include "sacpp/detail/data/source.hpp"

namespace sacpp::detail {

/// A coreset's reservoir, and where the regressors lie in its rows. Dense columns that the first
/// block shows to be mostly 0, as users' dummies are, are kept sparse.
class Sample : public Reservoir {
 public:
  /// `arriving` is the specification of the stream's rows.
  explicit Sample(Specification arriving)
      : Reservoir(arriving.columns()),
        arriving_(std::move(arriving)),
        coding_(std::make_shared<Coding>(arriving_.features)) {}

  bool is_sparse() const { return arriving_.layout || dense_; }
  /// The numeric columns, and the levels seen.
  Index features() const { return arriving_.features + levels_; }

  void choose_dense(const Block& first) {
    if (!arriving_.is_regression()) return;
    Indices dense = worth_keeping_dense(first, arriving_.dense_features());
    if (Index(dense.size()) < arriving_.dense_features()) start(std::move(dense));
  }

  /// Rows of the stream as they are kept, perhaps in `room`.
  Block arranged(const Block& rows, BlockBuffer& room) const {
    return dense_ ? rearranged(rows, arriving_.dense_ids(), *dense_, room) : rows;
  }

  /// Notes the levels of rows, whether or not they are kept.
  void see(const Block& rows) {
    if (coding_->factors() == 0) return;
    mark(rows, seen_);
    count_levels();
  }

  /// The rows, and then some that the stream still holds back.
  Source source(int threads, const Block* pending) const {
    std::vector<Block> blocks = pages();
    std::vector<int> seen = seen_;
    const auto room = dense_ ? std::make_shared<BlockBuffer>() : nullptr;
    if (pending != nullptr && pending->rows() > 0) {
      blocks.push_back(dense_ ? arranged(*pending, *room) : *pending);
      mark(*pending, seen);
    }
    if (!is_sparse()) return {std::move(blocks), columns(), threads};
    const auto layout = std::make_shared<Layout>(coding_->layout(dense_ids(), seen));
    return {std::move(blocks), arriving_.with(layout), threads, room};
  }

  /// Appends another's rows, as `Reservoir::append` does.
  void join(const Sample& later, Count rows_before, Index points_before) {
    BlockBuffer room;
    append(later, rows_before, points_before, [&](const Block& page) {
      if (later.dense_ == dense_) return page;
      Block moved = rearranged(page, later.dense_ids(), dense_ids(), room);
      if (!is_sparse()) moved.sparse = {};
      return moved;
    });
    seen_.resize(coding_->ids());
    for (std::size_t id = 0; id < later.seen_.size(); ++id)
      seen_[id] = std::max(seen_[id], later.seen_[id]);
    count_levels();
  }

  /// Takes a coding that has its levels and perhaps more, and their `ids` there if those are new.
  void recode(std::shared_ptr<const Coding> coding, const std::vector<int>& ids) {
    coding_ = std::move(coding);
    if (ids.empty()) return;
    renumber(ids);
    const std::vector<int> before = std::exchange(seen_, std::vector<int>(coding_->ids()));
    for (std::size_t id = 0; id < std::min(before.size(), ids.size()); ++id)
      seen_[ids[id]] = before[id];
  }

  /// Whether coordinates of this layout, or of none, take these rows.
  bool suits(const Layout* layout) const {
    if (layout == nullptr || !is_sparse()) return layout == nullptr && !is_sparse();
    bool known = layout->dense == dense_ids();
    for (Index id = 0; id < arriving_.features; ++id) known = known && layout->feature_of(id) >= 0;
    for (const int id : layout->ids()) known = known && is_seen(id);
    return known;
  }

  void serialize(Archive& archive) {
    archive.added("dense", dense_).added("seen", seen_);
    if (archive.loading() && dense_) {
      archive.expect(arriving_.is_regression() &&
                     Index(dense_->size()) < arriving_.dense_features());
      for (Index k = 0, least = 0; k < Index(dense_->size()); least = (*dense_)[k++] + 1) {
        archive.expect((*dense_)[k] >= least && (*dense_)[k] < arriving_.features);
      }
      start(Indices(*dense_));
    }
    Reservoir::serialize(archive);
    if (!archive.loading()) return;
    archive.expect(Index(seen_.size()) <= coding_->ids());
    count_levels();
    Specification stored = arriving_;
    if (dense_) stored.layout = std::make_shared<Layout>();
    for (const Block& page : pages()) {
      archive.expect(admits(stored, page, coding_->ids()));
      for (Index e = 0; e < page.sparse.entries(page.rows()); ++e)
        archive.expect(is_seen(page.sparse.columns[e]));
    }
  }

 private:
  Indices dense_ids() const { return dense_ ? *dense_ : arriving_.dense_ids(); }
  bool is_seen(Index id) const {
    return id < arriving_.features || (id < Index(seen_.size()) && seen_[id] != 0);
  }

  void start(Indices dense) {
    Reservoir::operator=(
        Reservoir(arriving_.columns() - arriving_.dense_features() + Index(dense.size())));
    dense_ = std::move(dense);
  }

  void mark(const Block& rows, std::vector<int>& seen) const {
    if (coding_->factors() == 0) return;
    seen.resize(coding_->ids());
    const int* const ids = rows.sparse.columns + rows.sparse.starts[0];
    for (Index e = 0, count = rows.sparse.entries(rows.rows()); e < count; ++e) seen[ids[e]] = 1;
  }

  void count_levels() {
    levels_ = 0;
    for (Index id = arriving_.features; id < Index(seen_.size()); ++id)
      levels_ += seen_[id] != 0 ? 1 : 0;
  }

  Specification arriving_;
  std::shared_ptr<const Coding> coding_;
  /// The ids of the dense regressors, if they are fewer than arrive.
  std::optional<Indices> dense_;
  std::vector<int> seen_;  ///< By id, whether any row had the level.
  Index levels_ = 0;
};

}  // namespace sacpp::detail
