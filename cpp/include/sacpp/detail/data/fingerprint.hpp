#pragma once

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "sacpp/data/table.hpp"
#include "sacpp/detail/base/parallel.hpp"
#include "sacpp/detail/data/block.hpp"
#include "sacpp/detail/state/archive.hpp"

namespace sacpp::detail {

/// A hash of some tables' rows, whatever their order, their chunks and the codes of their levels.
struct Fingerprint {
  Count rows = 0;
  std::uint64_t sum = 0;

  bool operator==(const Fingerprint& other) const { return rows == other.rows && sum == other.sum; }

  void add(const Table& table, int threads) {
    std::atomic<std::uint64_t> total{sum};
    parallel_for(threads, table.rows() > block_rows(1) ? threads : 1, [&](Index share) {
      total += sum_of(table, share * table.rows() / threads, (share + 1) * table.rows() / threads);
    });
    sum = total;
    rows += table.rows();
  }

  /// Of the hashes of the rows from `begin` up to `end`.
  static std::uint64_t sum_of(const Table& table, Index begin, Index end) {
    std::vector<const Panel*> panels;
    panels.reserve(table.x.size());
    const SparseMatrix* const sparse = table.sparse_x();
    for (const Panel& panel : table.x) {
      if (sparse == nullptr) panels.push_back(&panel);
    }
    for (const auto* panel : {&table.y, &table.weights, &table.offset, &table.clusters}) {
      if (*panel) panels.push_back(&**panel);
    }
    std::vector<std::vector<double>> levels;
    for (const FactorColumn& factor : table.factors) {
      std::vector<double>& own = levels.emplace_back();
      for (const std::string& name : factor.levels)
        own.push_back(Random(text_hash(name)).uniform());
    }
    const Index step = block_rows(sparse != nullptr ? 1 : table.features() + 1);
    SparseBuffer entries;
    Matrix values;
    std::vector<std::uint64_t> hashes;
    std::uint64_t total = 0;
    for (Index first = begin; first < end; first += step) {
      const Index count = std::min(step, end - first);
      hashes.assign(count, 0);
      if (sparse != nullptr) {
        entries.truncate(0);
        sparse->append_to(first, count, entries);
        add_entry_hashes(entries.view(), count, hashes.data());
      }
      for (const Panel* panel : panels) {
        values.resize(count, panel->cols());
        panel->read(first, values);
        // A missing value's bits depend on how its chunk was converted.
        if (!kernel.are_finite(values.data(), values.size())) {
          std::replace_if(
              values.data(), values.data() + values.size(), [](double x) { return std::isnan(x); },
              infinity);
        }
        kernel.hash_rows(strided(std::as_const(values)), hashes.data());
      }
      values.resize(count, 1);
      for (std::size_t k = 0; k < levels.size(); ++k) {
        table.factors[k].codes.read(first, values);
        const auto known = static_cast<double>(levels[k].size());
        for (Index i = 0; i < count; ++i) {
          values(i) =
              values(i) >= 0 && values(i) < known ? levels[k][static_cast<int>(values(i))] : -1;
        }
        kernel.hash_rows(strided(std::as_const(values)), hashes.data());
      }
      for (const std::uint64_t hash : hashes) total += scramble(hash);
    }
    return total;
  }

  void merge(const Fingerprint& other) {
    rows += other.rows;
    sum += other.sum;
  }

  void serialize(Archive& archive) {
    archive("rows", rows)("sum", sum);
    archive.expect(rows >= 0 && rows < most_rows);
  }
};

}  // namespace sacpp::detail
