#pragma once

#include "sacpp/detail/kernels/bases.hpp"
#include "sacpp/detail/kernels/bins.hpp"
#include "sacpp/detail/kernels/folds.hpp"
#include "sacpp/detail/kernels/gram.hpp"
#include "sacpp/detail/kernels/product.hpp"
#include "sacpp/detail/kernels/sample_sums.hpp"
#include "sacpp/detail/kernels/scans.hpp"
#include "sacpp/detail/kernels/sparse.hpp"
#include "sacpp/detail/kernels/step_ahead.hpp"
#include "sacpp/detail/kernels/step_through_rows.hpp"
#include "sacpp/detail/kernels/transpose.hpp"
#include "sacpp/detail/kernels/vectors.hpp"

namespace sacpp::detail::kernels {

/// The kernels, for the instruction set that this file is compiled for.
constexpr KernelTable compiled() {
  KernelTable table{};
  table.are_finite = are_finite;
  table.exp = exp;
  table.log = log;
  table.sqrt = sqrt;
  table.dot = dot;
  table.sample_sums = sample_sums;
  table.step_ahead = step_ahead;
  table.step_through_rows = step_through_rows;
  table.add_scaled = add_scaled;
  table.transpose = transpose;
  table.add_product = add_product;
  table.times = times;
  table.squared_norms = squared_norms;
  table.quadratic_form = quadratic_form;
  table.add_transposed_times = add_transposed_times;
  table.add_powers = add_powers;
  table.add_gram = add_gram;
  table.place_entries = place_entries;
  table.add_sparse_times = add_sparse_times;
  table.add_sparse_transposed_times = add_sparse_transposed_times;
  table.add_sparse_gram = add_sparse_gram;
  table.widen_ranges = widen_ranges;
  table.find_non_zeros = find_non_zeros;
  table.hash_rows = hash_rows;
  table.assign_bins = assign_bins;
  table.polynomials = polynomials;
  table.harmonics = harmonics;
  table.sum_terms = sum_terms;
  table.start_readahead = Readahead::next_block;
  table.read_ahead = Readahead::expect;
  return table;
}

}  // namespace sacpp::detail::kernels
