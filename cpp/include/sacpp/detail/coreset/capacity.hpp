#pragma once

#include <algorithm>

#include "sacpp/detail/coreset/reservoir.hpp"
#include "sacpp/detail/objective/objective.hpp"

namespace sacpp::detail {

/// The most rows of a coreset's reservoir, in whole pages; `asked` is 0 unless the user chose.
/// Kinks and `ordered` rows both make the expansions poorer, so they get more, as far as memory
/// allows.
inline Index reservoir_capacity(const Objective& objective, Index asked, bool ordered) {
  constexpr Index usual_rows = 1 << 15;
  constexpr Index rows_a_column = 8;  // So that a sample of wide rows still has a minimum.
  constexpr Index spare_pages = 3;
  // A kink's expansion errs at first order, so it loses more by both.
  constexpr Index kink_factor = 2;
  constexpr Index order_factor = 4;
  constexpr Index ordered_kink_factor = 16;
  const Index doubles = ordered ? 1 << 22 : 1 << 20;  // 32 MB or 8 MB.
  const Index factor = objective.has_kink() ? (ordered ? ordered_kink_factor : kink_factor)
                                            : (ordered ? order_factor : 1);
  const Index columns = objective.spec().columns();
  const Index affordable = doubles / (columns + Reservoir::notes);
  const Index rows =
      asked > 0 ? asked : std::max(std::min(usual_rows * factor, affordable), usual_rows);
  const Index least = rows_a_column * columns * objective.spec().predictors();
  return (std::max(rows, least) / block_rows(columns) + spare_pages) * block_rows(columns);
}

}  // namespace sacpp::detail
