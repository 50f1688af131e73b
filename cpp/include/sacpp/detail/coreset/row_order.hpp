#pragma once

#include <cmath>

#include "sacpp/core/random.hpp"
#include "sacpp/detail/data/reservoir.hpp"
#include "sacpp/detail/data/standardisation.hpp"

// What the order of the rows tells. Both answers rest on comparisons, so no unit changes them.

namespace sacpp::detail {

/// A seed from the ups and downs of the first rows, so that partitions of one table differ.
inline std::uint64_t seed_from_order(const Block& block) {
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
  constexpr Index deviations = 6;  // So that none of 10,000 columns passes by chance.
  const Index full_pages = rows.rows() / rows.page_rows();
  const Index quarter = full_pages / 4;
  const Array pivots = Standardisation(rows.page(full_pages / 2), true).centre();
  for (Index j = 0; j < rows.columns(); ++j) {
    const auto signs = [&, pivot = pivots[j]](Index k) {
      const double* values = rows.page(k).col(j).data();
      Index sum = 0;
      for (Index i = 0, count = rows.page_rows(); i < count; ++i) {
        sum += Index{values[i] > pivot} - Index{values[i] < pivot};
      }
      return sum;
    };
    Index gap = 0;
    for (Index k = 0; k < quarter; ++k) gap += signs(k) - signs(full_pages - 1 - k);
    if (gap * gap > deviations * deviations * 2 * quarter * rows.page_rows()) return true;
  }
  return false;
}

}  // namespace sacpp::detail
