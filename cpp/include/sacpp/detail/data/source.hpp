#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/core/random.hpp"
#include "sacpp/detail/base/owned.hpp"
#include "sacpp/detail/base/parallel.hpp"
#include "sacpp/detail/data/row_sums.hpp"
#include "sacpp/detail/data/screen.hpp"

namespace sacpp::detail {

/// Clean rows that can be read again and again, a block at a time: what the exact solvers work on.
class Source {
 public:
  /// Takes a block and its number.
  using Visit = std::function<void(const Block&, Index)>;

  /// Rows that are already in memory.
  Source(std::vector<Block> blocks, Index columns, int threads)
      : blocks_(std::move(blocks)), columns_(columns), threads_(threads) {
    for (const Block& block : blocks_) rows_ += block.rows();
  }

  /// The same where some regressors are sparse. `storage` keeps the last block alive, if need be.
  Source(std::vector<Block> blocks, const Specification& spec, int threads,
         std::shared_ptr<const BlockBuffer> storage = nullptr)
      : Source(std::move(blocks), spec.columns(), threads) {
    layout_ = spec.layout;
    rows_a_copy_ = rows_for_a_matrix(spec);
    storage_ = std::move(storage);
  }

  /// The caller's table, converted block by block so that it is never copied whole.
  Source(const Table& table, const Screen& screen, int threads)
      : table_(&table),
        screen_(&screen),
        columns_(screen.columns()),
        rows_(table.rows()),
        threads_(threads) {}

  Index columns() const { return columns_; }
  const std::shared_ptr<const Layout>& layout() const { return layout_; }

  /// Counts the rows that screening drops, too.
  Index rows() const { return rows_; }

  Index block_count() const {
    if (table_ == nullptr) return static_cast<Index>(blocks_.size());
    return (rows_ + block_rows(columns_) - 1) / block_rows(columns_);
  }

  /// Visits the blocks in order.
  void for_each(const Visit& visit) const { visit_range(0, block_count(), visit); }

  /// Sums over the blocks: `add(sum, block, number)` works on a copy of `zero`, and `Sum::merge`
  /// joins the copies. The slices are fixed, so the result is the same on any number of threads.
  template <class Sum, class Add>
  Sum reduce(Sum zero, const Add& add) const {
    const Index slices = slices_for(rows_a_copy_);
    if (slices == 1) {
      for_each([&](const Block& block, Index number) { add(zero, block, number); });
      return zero;
    }
    Sum total = zero;
    const auto sums = std::make_unique<Sum[]>(threads_);
    in_slices(
        slices, [&](Index k) { sums[k] = zero; },
        [&](Index k, const Block& block, Index number) { add(sums[k], block, number); },
        [&](Index k) { total.merge(sums[k]); });
    return total;
  }

  /// Adds every row to each of the sums. Threads work on copies of the `blanks`, which are the same
  /// sums without any rows.
  void add_to(const std::vector<RowSums*>& sums, const std::vector<const RowSums*>& blanks) const {
    struct Slice {
      std::vector<Owned<RowSums>> sums;
      BlockBuffer buffer;
    };
    const Indices dense = table_ != nullptr ? screen_->spec().dense_ids() : Indices();
    const auto add = [&](const auto& all, const Block& block, BlockBuffer& buffer) {
      std::optional<Block> moved;
      for (const auto& each : all) {
        const Layout* const layout = table_ != nullptr ? each->layout() : nullptr;
        const bool as_they_are = layout == nullptr || layout->dense == dense;
        if (!as_they_are && !moved) moved.emplace(rearranged(block, dense, layout->dense, buffer));
        each->add(as_they_are ? block : *moved);
      }
    };
    Count rows_a_copy = 0;
    for (const RowSums* each : sums) rows_a_copy = std::max(rows_a_copy, each->rows_a_copy());
    const Index slices = slices_for(rows_a_copy);
    std::vector<Slice> work(threads_);
    if (slices == 1) {
      return for_each([&](const Block& block, Index) { add(sums, block, work[0].buffer); });
    }
    in_slices(
        slices,
        [&](Index k) {
          for (const RowSums* blank : blanks) work[k].sums.emplace_back(blank->clone());
        },
        [&](Index k, const Block& block, Index) { add(work[k].sums, block, work[k].buffer); },
        [&](Index k) {
          for (std::size_t j = 0; j < sums.size(); ++j) sums[j]->merge(*work[k].sums[j]);
          work[k].sums.clear();
        });
  }

  /// A `MakePass` over these rows.
  void operator()(const std::vector<RowSums*>& sums) const {
    std::vector<std::unique_ptr<RowSums>> copies;
    std::vector<const RowSums*> blanks;
    for (const RowSums* each : sums) {
      if (slices_for(each->rows_a_copy()) > 1) {
        blanks.push_back(copies.emplace_back(each->clone()).get());
      }
    }
    add_to(sums, blanks);
  }

 private:
  Index slices_for(Count rows_a_copy) const {
    constexpr Index most = 16;
    constexpr Index blocks_a_slice = 16;
    const auto repaid = static_cast<Index>(rows_ / std::max<Count>(rows_a_copy, 1));
    Index slices = most;  // A power of two, so that it keeps 2, 4 or 8 threads busy to the end.
    while (slices > 1 && slices > std::min(block_count() / blocks_a_slice, repaid)) slices /= 2;
    return slices;
  }

  /// Runs a slice of the blocks on each thread k, between `open(k)` and `close(k)`.
  void in_slices(Index slices, const std::function<void(Index)>& open,
                 const std::function<void(Index, const Block&, Index)>& add,
                 const std::function<void(Index)>& close) const {
    const Index blocks = block_count();
    const Crew crew;
    for (Index first = 0; first < slices; first += threads_) {
      const Index count = std::min<Index>(threads_, slices - first);
      parallel_for(count, threads_, [&](Index k) {
        open(k);
        visit_range((first + k) * blocks / slices, (first + k + 1) * blocks / slices,
                    [&](const Block& block, Index number) { add(k, block, number); });
      });
      for (Index k = 0; k < count; ++k) close(k);
    }
  }

  void visit_range(Index first, Index last, const Visit& visit) const {
    BlockBuffer buffer(columns_);
    const Index step = block_rows(columns_);
    for (Index k = first; k < last; ++k) {
      poll_interrupt();
      if (table_ != nullptr) {
        buffer.clear();
        table_->read_ahead((k + 1) * step, step);
        screen_->read(*table_, k * step, std::min(step, rows_ - k * step), buffer, step);
      } else if (k + 1 < last) {
        blocks_[k + 1].read_ahead();
      }
      const Block block = table_ != nullptr ? buffer.block() : blocks_[k];
      if (block.rows() > 0) visit(block, k);
    }
  }

  std::vector<Block> blocks_;
  const Table* table_ = nullptr;
  const Screen* screen_ = nullptr;
  Index columns_;
  Index rows_ = 0;
  int threads_;
  std::shared_ptr<const Layout> layout_;
  Count rows_a_copy_ = 0;
  std::shared_ptr<const BlockBuffer> storage_;
};

/// A stratified sample of about `count` rows: one from each equal stretch, weighted to stand for
/// it.
inline BlockBuffer subsample(const Source& source, Index count) {
  const Index stride = std::max<Index>(1, source.rows() / count);
  BlockBuffer sample(source.columns());
  sample.reserve(source.rows() / stride + 1, 0);
  Random random(0);
  const auto within_stretch = [&] { return static_cast<Index>(random() % stride); };
  Index stretch = 0;
  Index next = 0;
  std::vector<int> picks;
  source.for_each([&](Block block, Index /*number*/) {
    picks.clear();
    for (; next < block.rows(); next = (stretch += stride) + within_stretch())
      picks.push_back(static_cast<int>(next));
    block.clusters = nullptr;
    double* const weights = sample.append(block, picks, true, source.rows());
    for (std::size_t k = 0; k < picks.size(); ++k)
      weights[k] = block.weight(picks[k]) * static_cast<double>(stride);
    stretch -= block.rows();
    next -= block.rows();
  });
  return sample;
}

}  // namespace sacpp::detail
