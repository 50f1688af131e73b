#pragma once

#include <cmath>

#include "sacpp/data/frame.hpp"
#include "sacpp/summaries/reservoir.hpp"

// What the order of the rows tells. Both answers rest on comparisons, so no unit changes them.

namespace sacpp {

/// A seed from the ups and downs of the first rows, so that partitions of one table differ.
inline std::uint64_t order_pattern(const Block& block) {
  std::uint64_t pattern = 0;
  for (Index j = 0; j < block.cols(); ++j) {
    for (Index i = 1; i < std::min<Index>(block.rows(), 64); ++i) {
      pattern = scramble(pattern + 1 + (block.values(i - 1, j) < block.values(i, j) ? 1 : 0));
    }
  }
  return pattern;
}

/// A sign test: whether some column differs between the first and the last quarter of the rows by
/// far more than shuffled rows would.
inline bool shows_order(const Reservoir& rows) {
  const Index full_pages = rows.rows() / rows.page_rows();
  const Index quarter = full_pages / 4;
  const Array pivots = Frame(rows.page(full_pages / 2), true).centre();
  for (Index j = 0; j < rows.columns(); ++j) {
    const auto balance = [&](Index k) {
      const Block page = rows.page(k);
      const auto values = page.values.col(j).array();
      const double pivot = pivots[j];
      Index excess = 0;
      for (Index i = 0; i < values.size(); ++i)
        excess += Index{values[i] > pivot} - Index{values[i] < pivot};
      return excess;
    };
    Index gap = 0;
    for (Index k = 0; k < quarter; ++k) gap += balance(k) - balance(full_pages - 1 - k);
    if (gap * gap > 36 * 2 * quarter * rows.page_rows()) return true;
  }
  return false;
}

}  // namespace sacpp
