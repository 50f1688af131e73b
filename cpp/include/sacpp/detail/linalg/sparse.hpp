#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "sacpp/core/random.hpp"
#include "sacpp/detail/kernels/kernels.hpp"

namespace sacpp::detail {

/// Whether the first rows of each have the same entries, in the same order.
inline bool same_row(const SparseRows& one, const SparseRows& two) {
  const auto same = [&](const auto* of_one, const auto* of_two) {
    return std::equal(of_one + one.starts[0], of_one + one.starts[1], of_two + two.starts[0],
                      of_two + two.starts[1]);
  };
  return same(one.columns, two.columns) && same(one.values, two.values);
}

/// Adds a hash of each row's entries, whatever their order, to its own of `hashes`.
inline void add_entry_hashes(const SparseRows& rows, Index count, std::uint64_t* hashes) {
  for (Index i = 0; rows && i < count; ++i) {
    std::uint64_t sum = hashes[i];
    for (int e = rows.starts[i]; e < rows.starts[i + 1]; ++e)
      sum += scramble(bits_of(rows.values[e]) + rows.columns[e]);
    hashes[i] = sum;
  }
}

/// Owns such rows. It has no sparse part until it is first resized or appended to.
struct SparseBuffer {
  std::vector<int> starts;
  std::vector<int> columns;
  std::vector<double> values;

  SparseRows view() const {
    return {starts.empty() ? nullptr : starts.data(), columns.data(), values.data()};
  }

  /// Keeps the first rows.
  void truncate(Index rows) {
    starts.resize(rows + 1);
    resize_entries(starts.back());
  }

  void resize_entries(Index count) {
    columns.resize(count);
    values.resize(count);
  }

  /// Adds an entry to the row that `end_row` will close.
  void add(Index column, double value) {
    columns.push_back(static_cast<int>(column));
    values.push_back(value);
  }

  void end_row() { starts.push_back(static_cast<int>(columns.size())); }

  void append(const SparseRows& rows, Index count) {
    if (starts.empty()) starts.push_back(0);
    const int shift = starts.back() - rows.starts[0];
    starts.resize(starts.size() + count);
    std::transform(rows.starts + 1, rows.starts + count + 1, starts.end() - count,
                   [shift](int start) { return start + shift; });
    columns.insert(columns.end(), rows.columns + rows.starts[0], rows.columns + rows.starts[count]);
    values.insert(values.end(), rows.values + rows.starts[0], rows.values + rows.starts[count]);
  }

  /// Appends the picked rows.
  void append(const SparseRows& rows, const int* picks, Index count) {
    if (starts.empty()) starts.push_back(0);
    int to = starts.back();
    starts.resize(starts.size() + count);
    int* const ends = starts.data() + starts.size() - count;
    for (int k = 0, end = to; k < count; ++k)
      ends[k] = end += rows.starts[picks[k] + 1] - rows.starts[picks[k]];
    resize_entries(starts.back());
    for (Index k = 0; k < count; ++k) {
      for (int e = rows.starts[picks[k]], end = rows.starts[picks[k] + 1]; e < end; ++e, ++to) {
        columns[to] = rows.columns[e];
        values[to] = rows.values[e];
      }
    }
  }

  /// Copies a row over an earlier one. Rows between them are lost, and later ones stay readable.
  void move_row(Index from, Index to) {
    int next = starts[to];
    for (int e = starts[from], end = starts[from + 1]; e < end; ++e, ++next) {
      columns[next] = columns[e];
      values[next] = values[e];
    }
    starts[to + 1] = next;
  }

  /// There are `rows` rows, or no sparse part.
  template <class Archive>
  void serialize(Archive& archive, Index rows) {
    archive("starts", starts)("columns", columns)("values", values);
    archive.expect(starts.empty() ? columns.empty()
                                  : Index(starts.size()) == rows + 1 && starts[0] == 0 &&
                                        std::is_sorted(starts.begin(), starts.end()) &&
                                        starts.back() == Index(columns.size()));
    archive.expect(values.size() == columns.size() &&
                   kernel.are_finite(values.data(), Index(values.size())));
    for (const int column : columns) archive.expect(column >= 0);
  }
};

}  // namespace sacpp::detail
