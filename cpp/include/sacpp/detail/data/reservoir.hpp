#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "sacpp/detail/base/parallel.hpp"
#include "sacpp/detail/data/block.hpp"

namespace sacpp::detail {

/// A weighted sample of a stream's raw rows, in stream order, on pages of one block each.
class Reservoir {
 public:
  /// What is noted beside each row.
  enum Note : std::uint8_t {
    weight,           ///< Its own weight over its probability of being in the sample.
    weight_variance,  ///< What the thinnings that it survived added to the variance of that.
    expansion_point,  ///< That of one of those thinnings, drawn in proportion to their variances.
    position,         ///< Its place in the stream.
    own_weight,       ///< Its weight there. Of joined rows, the weighted mean of theirs.
    notes,
  };

  Reservoir() = default;
  explicit Reservoir(Index columns) : columns_(columns) {}

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  Index page_rows() const { return block_rows(columns_); }
  Index page_count() const { return (rows_ + page_rows() - 1) / page_rows(); }
  Index sparse_entries() const { return sparse_entries_; }
  Index footprint() const {
    return Index(pages_.size()) * page_rows() * (columns_ + notes) + 2 * sparse_entries_;
  }

  Block page(Index k) const {
    Block rows(pages_[k].data(), filled(k), columns_, page_rows(), note(k, weight),
               note(k, own_weight));
    if (!sparse_.empty()) rows.sparse = sparse_[k].view();
    if (!clusters_.empty()) rows.clusters = &clusters_[k * page_rows()];
    return rows;
  }

  /// The page's notes, as a block of one column a note.
  Block notes_of(Index k) const {
    return {note(k, weight), filled(k), notes, page_rows(), nullptr};
  }

  const double* note(Index k, Note which) const { return &pages_[k](0, columns_ + which); }
  double* note(Index k, Note which) { return &pages_[k](0, columns_ + which); }

  std::vector<Block> pages() const {
    std::vector<Block> blocks;
    blocks.reserve(page_count() + 1);
    for (Index k = 0; k < page_count(); ++k) blocks.push_back(page(k));
    return blocks;
  }

  /// Appends rows, each with a row of `new_notes`, which holds their weights.
  void append(const Block& values, const Matrix& new_notes) {
    while (Index(pages_.size()) * page_rows() < rows_ + values.rows()) {
      pages_.emplace_back(page_rows(), columns_ + notes);
    }
    write(rows_, 0, values);
    write(rows_, columns_, {new_notes.data(), values.rows(), notes, new_notes.rows(), nullptr});
    if (values.clusters != nullptr) {
      clusters_.insert(clusters_.end(), values.clusters, values.clusters + values.rows());
    }
    for (Index done = 0, count = 0; values.sparse && done < values.rows(); done += count) {
      count = std::min(values.rows() - done, page_rows() - (rows_ + done) % page_rows());
      sparse_.resize((rows_ + done) / page_rows() + 1);
      sparse_.back().append(values.sparse.from(done), count);
    }
    sparse_entries_ += values.sparse.entries(values.rows());
    rows_ += values.rows();
  }

  /// Appends the rows of another. They come after so many others, and after so many expansion
  /// points. `arrange` gives a page the dense columns of this one.
  void append(const Reservoir& later, Count rows_before, Index points_before,
              const std::function<Block(const Block&)>& arrange = {}) {
    for (Index k = 0; k < later.page_count(); ++k) {
      Matrix moved = later.notes_of(k).values;
      for (Index i = 0; i < moved.rows(); ++i) {
        moved(i, expansion_point) += static_cast<double>(points_before);
        moved(i, position) += static_cast<double>(rows_before);
      }
      append(arrange ? arrange(later.page(k)) : later.page(k), moved);
    }
  }

  /// Gives the sparse columns new ids.
  void renumber(const std::vector<int>& ids) {
    for (SparseBuffer& page : sparse_) {
      for (int& column : page.columns) column = ids[column];
    }
  }

  /// The notes of a block that is kept whole, and whose first row is at `first` in the stream.
  static void first_notes(const Block& block, Count first, Matrix& out) {
    out.setZero(block.rows(), notes);
    for (Index i = 0; i < block.rows(); ++i) {
      out(i, weight) = out(i, own_weight) = block.weight(i);
      out(i, position) = static_cast<double>(first + i);
    }
  }

  /// Closes up the sample in place, given the ascending rows that stay of each page.
  void keep(const std::vector<std::vector<int>>& picks, int threads) {
    parallel_for(threads, threads, [&](Index share) {
      const Index left = share * (columns_ + notes) / threads;
      const Index width = (share + 1) * (columns_ + notes) / threads - left;
      const Index length = page_rows();
      Index to_page = 0;
      Index to_row = 0;
      for (Index k = 0; k < page_count(); ++k) {
        // No row moves down, so none is overwritten before it is read.
        for (Index done = 0, count = 0; done < Index(picks[k].size()); done += count) {
          count = std::min(Index(picks[k].size()) - done, length - to_row);
          const int* const from = &picks[k][done];
          for (Index j = left; j < left + width; ++j) {
            const double* const column = &pages_[k](0, j);
            double* const to = &pages_[to_page](to_row, j);
            for (Index i = 0; i < count; ++i) to[i] = column[from[i]];
          }
          to_page += (to_row + count) / length;
          to_row = (to_row + count) % length;
        }
      }
    });
    std::vector<SparseBuffer> before = std::exchange(sparse_, {});
    rows_ = sparse_entries_ = 0;
    for (Index k = 0; k < Index(picks.size()); ++k) {
      const auto stay = Index(picks[k].size());
      for (Index i = 0; !clusters_.empty() && i < stay; ++i) {
        clusters_[rows_ + i] = clusters_[k * page_rows() + picks[k][i]];
      }
      for (Index done = 0, count = 0; !before.empty() && done < stay; done += count) {
        count = std::min(stay - done, page_rows() - (rows_ + done) % page_rows());
        sparse_.resize((rows_ + done) / page_rows() + 1);
        sparse_.back().append(before[k].view(), &picks[k][done], count);
      }
      if (!before.empty()) before[k] = {};
      rows_ += stay;
    }
    for (const SparseBuffer& page : sparse_) sparse_entries_ += Index(page.columns.size());
    if (!clusters_.empty()) clusters_.resize(rows_);
  }

  /// Frees the pages that `capacity` rows do not need.
  void trim(Index capacity) {
    const Index needed = (std::max(capacity, rows_) + page_rows() - 1) / page_rows();
    if (Index(pages_.size()) > needed) pages_.resize(needed);
  }

  /// The rows are stored as one table, whatever the height of a page.
  template <class Archive>
  void serialize(Archive& archive) {
    constexpr std::array<const char*, notes> names{"weight", "weight_variance", "expansion_point",
                                                   "position", "own_weight"};
    Matrix values = whole_columns(0, columns_);
    archive.moved("values", values);
    archive.expect(values.cols() == columns_);  // Only then do the bytes bound its rows.
    Matrix all_notes(values.rows(), Index{notes});
    for (Index which = 0; which < notes; ++which) {
      Matrix column = whole_columns(columns_ + which, 1);
      archive(names[which], column);
      if (!archive.loading()) continue;
      archive.expect(column.rows() == values.rows() && column.cols() == 1);
      std::copy_n(column.data(), column.size(), all_notes.data() + which * values.rows());
    }
    SparseBuffer sparse;
    for (Index k = 0; k < Index(sparse_.size()); ++k) sparse.append(sparse_[k].view(), filled(k));
    std::vector<double> clusters = clusters_;
    archive.added("sparse", sparse, values.rows()).added("clusters", clusters);
    if (!archive.loading()) return;
    archive.expect(clusters.empty() || Index(clusters.size()) == values.rows());
    archive.expect(kernel.are_finite(values.data(), values.size()));
    for (Index i = 0; i < all_notes.size(); ++i) {
      const double entry = all_notes.data()[i];
      const bool is_weight = i / values.rows() == weight || i / values.rows() == own_weight;
      archive.expect(entry >= 0 && entry < infinity && (entry > 0 || !is_weight));
    }
    Block rows(values.data(), values.rows(), columns_, values.rows(), nullptr);
    rows.sparse = sparse.view();
    if (!clusters.empty()) rows.clusters = clusters.data();
    append(rows, all_notes);
  }

 private:
  Index filled(Index k) const { return std::min(page_rows(), rows_ - k * page_rows()); }

  Matrix whole_columns(Index first, Index count) const {
    Matrix table(rows_, count);
    for (Index k = 0; k < page_count(); ++k) {
      for (Index j = 0; j < count; ++j) {
        std::copy_n(&pages_[k](0, first + j), filled(k), &table(k * page_rows(), j));
      }
    }
    return table;
  }

  /// Writes `block` at this row and column, over as many pages as it takes.
  void write(Index row, Index col, const Block& block) {
    const Index length = page_rows();
    for (Index done = 0; done < block.rows();) {
      const Index first = (row + done) % length;
      const Index size = std::min(block.rows() - done, length - first);
      Matrix& to = pages_[(row + done) / length];
      for (Index j = 0; j < block.cols(); ++j)
        std::copy_n(block.col(j).data() + done, size, &to(first, col + j));
      done += size;
    }
  }

  Index columns_ = 0;
  Index rows_ = 0;
  std::vector<Matrix> pages_;
  std::vector<SparseBuffer> sparse_;  ///< One for each page that has rows, or none.
  Index sparse_entries_ = 0;
  std::vector<double> clusters_;  ///< One for each row, or none.
};

}  // namespace sacpp::detail
