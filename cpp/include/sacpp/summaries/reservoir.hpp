#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "sacpp/core/random.hpp"
#include "sacpp/data/block.hpp"
#include "sacpp/detail/base/parallel.hpp"
#include "sacpp/detail/kernels/readahead.hpp"

namespace sacpp {

/// A weighted sample of a stream's raw rows, in stream order, on pages of one block each.
class Reservoir {
 public:
  /// What is noted beside each row.
  enum Note : std::uint8_t {
    weight,    ///< How many rows it stands for.
    exposure,  ///< The variance of its weight, over every thinning that it survived.
    witness,   ///< The anchor of one of those thinnings, drawn in proportion to their variances.
    position,  ///< Its place in the stream.
    notes,
  };

  Reservoir() = default;
  explicit Reservoir(Index columns) : columns_(columns) {}

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  Index page_rows() const { return block_rows(columns_); }
  Index page_count() const { return (rows_ + page_rows() - 1) / page_rows(); }
  Index footprint() const { return Index(pages_.size()) * page_rows() * (columns_ + notes); }

  Block page(Index k) const {
    return {pages_[k].data(), filled(k), columns_, page_rows(), &pages_[k](0, columns_ + weight)};
  }

  auto notes_of(Index k) const { return pages_[k].topRightCorner(filled(k), Index{notes}); }
  auto notes_of(Index k) { return pages_[k].topRightCorner(filled(k), Index{notes}); }

  std::vector<Block> pages() const {
    std::vector<Block> blocks;
    blocks.reserve(page_count());
    for (Index k = 0; k < page_count(); ++k) blocks.push_back(page(k));
    return blocks;
  }

  /// Appends rows, each with a row of `new_notes`, which holds their weights.
  void append(const MatrixView& values, const MatrixView& new_notes) {
    while (Index(pages_.size()) * page_rows() < rows_ + values.rows()) {
      pages_.emplace_back(Matrix::Zero(page_rows(), columns_ + notes));
    }
    write(rows_, 0, values);
    write(rows_, columns_, new_notes.topRows(values.rows()));
    rows_ += values.rows();
  }

  /// Makes a page of a whole block, whose first row is at `first` in the stream.
  static void write_page(const Block& block, Count first, Matrix& page) {
    page.resize(block.rows(), block.cols() + notes);
    page.leftCols(block.cols()) = block.values;
    auto noted = page.rightCols(Index{notes});
    noted.setZero();
    for (Index i = 0; i < block.rows(); ++i) {
      noted(i, weight) = block.weight(i);
      noted(i, position) = static_cast<double>(first + i);
    }
  }

  /// May take over the page's storage.
  void append_page(Matrix& page) {
    if (rows_ < Index(pages_.size()) * page_rows()) {
      return append(page.leftCols(columns_), page.rightCols(Index{notes}));
    }
    pages_.emplace_back().swap(page);
    rows_ += page_rows();
  }

  /// Closes up the sample in place, given the ascending rows that stay of each page.
  void keep(const std::vector<std::vector<int>>& picks, int threads) {
    parallel_for(threads, threads, [&](Index share) {
      const Index left = share * (columns_ + notes) / threads;
      const Index width = (share + 1) * (columns_ + notes) / threads - left;
      Matrix kept;
      Index row = 0;
      for (Index k = 0; k < page_count(); row += Index(picks[k++].size())) {
        const Block part(pages_[k].data() + left * page_rows(), filled(k), width, page_rows(),
                         nullptr);
        write(row, left, part.gather(picks[k], kept).values);
      }
    });
    rows_ = 0;
    for (const std::vector<int>& stay : picks) rows_ += Index(stay.size());
  }

  /// Joins equal rows, which loses nothing. Rows on either side of one of the ascending `cuts` in
  /// position stay apart.
  void join_duplicates(const std::vector<double>& cuts) {
    Index slots = 2;
    while (slots < 3 * rows_) slots *= 2;
    std::vector<Slot> table(slots);
    std::vector<std::uint64_t> hashes;
    Index joined = 0;
    for (Index k = 0; k < page_count(); ++k) {
      hash_page(k, cuts, hashes);
      for (std::uint64_t& hash : hashes) {
        hash = scramble(hash);
        kernels::prefetch(reinterpret_cast<std::uintptr_t>(&table[hash & (slots - 1)]));
      }
      for (Index i = 0; i < Index(hashes.size()); ++i) {
        const std::uint64_t hash = hashes[i];
        const Slot row{static_cast<std::uint32_t>(hash >> 32U) | 1U, static_cast<std::uint16_t>(k),
                       static_cast<std::uint16_t>(i)};
        auto at = static_cast<Index>(hash & (slots - 1));
        while (table[at].tag != 0 && !(table[at].tag == row.tag && join(table[at], row, cuts))) {
          at = (at + 1) & (slots - 1);
        }
        joined += table[at].tag != 0 ? 1 : 0;
        if (table[at].tag == 0) table[at] = row;
      }
    }
    if (joined == 0) return;
    std::vector<std::vector<int>> picks(page_count());
    for (Index k = 0; k < page_count(); ++k) {
      const Block rows = page(k);
      for (int i = 0; i < rows.rows(); ++i) {
        if (rows.weights[i] > 0) picks[k].push_back(i);
      }
    }
    keep(picks, 1);
  }

  /// Frees the pages that `capacity` rows do not need.
  void trim(Index capacity) {
    const Index needed = (std::max(capacity, rows_) + page_rows() - 1) / page_rows();
    if (Index(pages_.size()) > needed) pages_.resize(needed);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("columns", columns_)("rows", rows_)("pages", pages_);
    archive.expect(columns_ >= 1 && columns_ <= Index{1} << 20 && rows_ >= 0 &&
                   rows_ <= Index(pages_.size()) * page_rows());
    for (const Matrix& page : pages_) {
      archive.expect(page.rows() == page_rows() && page.cols() == columns_ + notes);
      archive.expect(all_finite(page));
    }
  }

 private:
  struct Slot {
    std::uint32_t tag = 0;  ///< 0 marks an empty slot.
    std::uint16_t page = 0;
    std::uint16_t row = 0;
  };

  Index filled(Index k) const { return std::min(page_rows(), rows_ - k * page_rows()); }

  /// Writes `values` at this row and column, over as many pages as they take.
  void write(Index row, Index col, const MatrixView& values) {
    const Index length = page_rows();
    for (Index done = 0; done < values.rows();) {
      const Index first = (row + done) % length;
      const Index size = std::min(values.rows() - done, length - first);
      pages_[(row + done) / length].block(first, col, size, values.cols()) =
          values.middleRows(done, size);
      done += size;
    }
  }

  static std::uint64_t side_of(const std::vector<double>& cuts, double place) {
    return std::upper_bound(cuts.begin(), cuts.end(), place) - cuts.begin();
  }

  void hash_page(Index k, const std::vector<double>& cuts,
                 std::vector<std::uint64_t>& hashes) const {
    const auto places = notes_of(k);
    hashes.resize(places.rows());
    for (Index i = 0; i < places.rows(); ++i) hashes[i] = side_of(cuts, places(i, position));
    for (Index j = 0; j < columns_; ++j) {
      const double* column = pages_[k].col(j).data();
      for (std::size_t i = 0, count = hashes.size(); i < count; ++i) {
        std::uint64_t bits = 0;
        std::memcpy(&bits, column + i, sizeof bits);
        hashes[i] = (hashes[i] ^ bits ^ (bits >> 32U)) * 0x9e3779b97f4a7c15ULL;
        hashes[i] ^= hashes[i] >> 29U;
      }
    }
  }

  /// Moves the weight of `later` to `first`, if they are the same row.
  bool join(const Slot& first, const Slot& later, const std::vector<double>& cuts) {
    auto kept = pages_[first.page].row(first.row);
    auto gone = pages_[later.page].row(later.row);
    const Index at = columns_;
    if (kept.head(at) != gone.head(at) ||
        side_of(cuts, kept[at + position]) != side_of(cuts, gone[at + position])) {
      return false;
    }
    if (gone[at + exposure] > kept[at + exposure]) kept[at + witness] = gone[at + witness];
    kept[at + weight] += gone[at + weight];
    kept[at + exposure] += gone[at + exposure];
    gone[at + weight] = 0;
    return true;
  }

  Index columns_ = 0;
  Index rows_ = 0;
  std::vector<Matrix> pages_;
};

}  // namespace sacpp
