#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "sacpp/core/options.hpp"
#include "sacpp/core/random.hpp"
#include "sacpp/detail/data/reservoir.hpp"
#include "sacpp/detail/linalg/products.hpp"

namespace sacpp::detail {

/// Joins a reservoir's equal rows, which loses nothing: a table of few distinct rows is then never
/// sampled. Rows on either side of one of the ascending `cuts` in position stay apart, and so do
/// those whose sampling weights lie in different octaves, since a heavy one has a leverage of its
/// own.
class DuplicateJoiner {
 public:
  static void run(Reservoir& rows, const std::vector<double>& cuts, WeightType type,
                  int threads = 1) {
    DuplicateJoiner joiner(rows, cuts, type);
    parallel_for(rows.page_count(), threads, [&](Index k) { joiner.hash_page(k); });
    std::vector<std::vector<int>> picks(rows.page_count());
    Index kept = 0;
    for (Index k = 0; k < rows.page_count(); ++k) {
      const auto count = static_cast<int>(rows.page(k).rows());
      picks[k].reserve(count);
      for (int i = 0; i < count; ++i) {
        if (joiner.insert(k, i)) picks[k].push_back(i);
      }
      kept += Index(picks[k].size());
    }
    if (kept < rows.rows()) rows.keep(picks, threads);
  }

 private:
  /// Of a hash table with open addressing, which is at most a third full.
  struct Slot {
    std::uint32_t tag = 0;  ///< Some bits of the hash; 0 marks an empty slot.
    std::uint32_t row = 0;
  };

  static constexpr Index lookahead = 16;  // Rows whose slots are fetched before they are needed.

  DuplicateJoiner(Reservoir& rows, const std::vector<double>& cuts, WeightType type)
      : rows_(rows), cuts_(cuts), type_(type), page_rows_(rows.page_rows()) {
    std::size_t slots = 2;
    while (slots < 3 * static_cast<std::size_t>(rows.rows())) slots *= 2;
    table_.resize(slots);
    hashes_.resize(rows.rows() + lookahead);
  }

  std::uint64_t group_of(Index k, Index i) const {
    const double position = rows_.note(k, Reservoir::position)[i];
    const std::uint64_t side =
        std::upper_bound(cuts_.begin(), cuts_.end(), position) - cuts_.begin();
    const std::uint64_t bits =
        type_ == WeightType::sampling ? bits_of(rows_.note(k, Reservoir::own_weight)[i]) : 0;
    constexpr unsigned fraction_bits = 52;
    return (bits >> fraction_bits << fraction_bits) + side;
  }

  void hash_page(Index k) {
    const Block page = rows_.page(k);
    std::uint64_t* const hashes = &hashes_[k * page_rows_];
    for (Index i = 0; i < page.rows(); ++i) hashes[i] = group_of(k, i);
    kernel.hash_rows(strided(page.values), hashes);
    if (page.clusters != nullptr) {
      kernel.hash_rows({page.clusters, page.rows(), 1, page.rows()}, hashes);
    }
    add_entry_hashes(page.sparse, page.rows(), hashes);
    for (Index i = 0; i < page.rows(); ++i) hashes[i] = scramble(hashes[i]);
  }

  /// False if the row was joined to an earlier one.
  bool insert(Index k, Index i) {
    const std::uint64_t* const hash = &hashes_[k * page_rows_ + i];
    prefetch(reinterpret_cast<std::uintptr_t>(&table_[hash[lookahead] & (table_.size() - 1)]));
    const auto tag = static_cast<std::uint32_t>(*hash >> 32U) | 1U;
    for (std::uint64_t at = *hash;; ++at) {
      Slot& slot = table_[at & (table_.size() - 1)];
      if (slot.tag == tag && join(slot.row / page_rows_, slot.row % page_rows_, k, i)) return false;
      if (slot.tag != 0) continue;
      slot = {tag, static_cast<std::uint32_t>(k * page_rows_ + i)};
      return true;
    }
  }

  /// Adds row i of page k to an earlier row, if they are the same.
  bool join(Index page, Index row, Index k, Index i) {
    const Block earlier = rows_.page(page);
    const Block later = rows_.page(k);
    for (Index j = 0; j < rows_.columns(); ++j) {
      if (earlier.values(row, j) != later.values(i, j)) return false;
    }
    if (group_of(page, row) != group_of(k, i)) return false;
    if (later.clusters != nullptr && earlier.clusters[row] != later.clusters[i]) return false;
    if (later.sparse && !same_row(earlier.sparse.from(row), later.sparse.from(i))) return false;
    const auto kept = [&](Reservoir::Note which) -> double& {
      return rows_.note(page, which)[row];
    };
    const auto gone = [&](Reservoir::Note which) { return rows_.note(k, which)[i]; };
    if (gone(Reservoir::weight_variance) > kept(Reservoir::weight_variance)) {
      kept(Reservoir::expansion_point) = gone(Reservoir::expansion_point);
    }
    const double weight = kept(Reservoir::weight) + gone(Reservoir::weight);
    kept(Reservoir::own_weight) += gone(Reservoir::weight) / weight *
                                   (gone(Reservoir::own_weight) - kept(Reservoir::own_weight));
    kept(Reservoir::weight) = weight;
    kept(Reservoir::weight_variance) += gone(Reservoir::weight_variance);
    return true;
  }

  Reservoir& rows_;
  const std::vector<double>& cuts_;
  WeightType type_;
  Index page_rows_;
  std::vector<Slot> table_;
  std::vector<std::uint64_t> hashes_;
};

}  // namespace sacpp::detail
