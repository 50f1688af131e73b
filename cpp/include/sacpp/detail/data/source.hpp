#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/core/random.hpp"
#include "sacpp/detail/base/parallel.hpp"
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

  /// The caller's table, converted block by block so that it is never copied whole.
  Source(const Table& table, const Screen& screen, int threads)
      : table_(&table),
        screen_(&screen),
        columns_(screen.columns()),
        rows_(table.rows()),
        threads_(threads) {}

  Index columns() const { return columns_; }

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
  Sum reduce(const Sum& zero, const Add& add) const {
    Sum total = zero;
    const auto sums = std::make_unique<Sum[]>(threads_);
    in_slices([&](Index k) { sums[k] = zero; },
              [&](Index k, const Block& block, Index number) { add(sums[k], block, number); },
              [&](Index k) { total.merge(sums[k]); });
    return total;
  }

 private:
  /// Runs a slice of the blocks on each thread k, between `open(k)` and `close(k)`.
  void in_slices(const std::function<void(Index)>& open,
                 const std::function<void(Index, const Block&, Index)>& add,
                 const std::function<void(Index)>& close) const {
    const Index blocks = block_count();
    const Index slices = std::clamp<Index>(blocks / 16, 1, 16);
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
  source.for_each([&](const Block& block, Index /*number*/) {
    for (; next < block.rows(); next = (stretch += stride) + within_stretch()) {
      const double weight = block.weight(next) * static_cast<double>(stride);
      Block row = block.part(next, 1);
      row.weights = &weight;
      sample.append(row, source.rows());
    }
    stretch -= block.rows();
    next -= block.rows();
  });
  return sample;
}

}  // namespace sacpp::detail
