#pragma once

#include <algorithm>

#include "sacpp/detail/coreset/sample.hpp"
#include "sacpp/detail/objective/objective.hpp"

namespace sacpp::detail {

/// The most rows of a coreset's reservoir, in whole pages; `asked` is 0 unless the user chose.
/// Kinks and `ordered` rows both make the expansions poorer, so they get more, as far as memory
/// allows.
inline Index reservoir_capacity(const Objective& objective, const Sample& sample, Index asked,
                                bool ordered) {
  constexpr Index usual_rows = 1 << 15;
  constexpr Index rows_a_column = 8;  // So that a sample of wide rows still has a minimum.
  constexpr Index spare_pages = 3;
  // A kink's expansion errs at first order, so it loses more by both.
  constexpr Index kink_factor = 2;
  // Solves are most of what sparse rows cost.
  const Index order_factor = sample.is_sparse() ? 2 : 4;
  constexpr Index ordered_kink_factor = 16;
  // A sparse regressor's error rests on its own rows. This many leave it good to about 3%.
  constexpr Index rows_a_sparse_column = 384;
  constexpr Index sparse_doubles = 1 << 23;           // 64 MB.
  const Index doubles = ordered ? 1 << 22 : 1 << 20;  // 32 MB or 8 MB.
  const Index factor = objective.has_kink() ? (ordered ? ordered_kink_factor : kink_factor)
                                            : (ordered ? order_factor : 1);
  // A sparse entry takes a double and a half.
  const Index a_row =
      sample.columns() + Reservoir::notes + 3 * sample.sparse_entries() / (2 * sample.rows() + 1);
  const Index columns =
      (sample.features() + Index{objective.spec().is_regression()}) * objective.spec().predictors();
  Index rows = std::max(std::min(usual_rows * factor, doubles / a_row), usual_rows);
  if (sample.is_sparse())
    rows = std::max(rows,
                    std::min(rows_a_sparse_column * columns * (objective.has_kink() ? factor : 1),
                             sparse_doubles / a_row));
  rows = std::max(asked > 0 ? asked : rows, rows_a_column * columns);
  return (rows / sample.page_rows() + spare_pages) * sample.page_rows();
}

}  // namespace sacpp::detail
