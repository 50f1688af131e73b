#pragma once

#include <algorithm>
#include <type_traits>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/table.hpp"

namespace sacpp::detail::kernels {

// Kernels on sparse rows. table.hpp states what each does.

/// Calls `visit(i, columns, values, count)` for each row. Factors give every row the same few
/// entries, and loops over those are several times faster where their number is a constant.
template <int Count = 6, class Visit>
EIGEN_ALWAYS_INLINE void for_each_row(SparseRows z, Index rows, const Visit& visit) {
  if constexpr (Count == 0) {
    for (Index i = 0; i < rows; ++i)
      visit(i, z.columns + z.starts[i], z.values + z.starts[i], z.starts[i + 1] - z.starts[i]);
  } else {
    int others = z.entries(rows) == rows * Count ? 0 : 1;
    for (Index i = 0, end = others == 0 ? rows : 0; i < end; ++i)
      others |= z.starts[i + 1] - z.starts[i] - Count;
    if (others != 0) return for_each_row<Count - 1>(z, rows, visit);
    for (Index i = 0, first = z.starts[0]; i < rows; ++i, first += Count) {
      visit(i, z.columns + first, z.values + first, std::integral_constant<int, Count>());
    }
  }
}

SACPP_KERNEL inline void add_sparse_times(SparseRows z, Index rows, const double* theta,
                                          double* out) {
  for_each_row(z, rows, [=](Index i, const int* columns, const double* values, auto count) {
    double sum = out[i];
    for (int e = 0; e < count; ++e) sum += values[e] * theta[columns[e]];
    out[i] = sum;
  });
}

SACPP_KERNEL inline void add_sparse_transposed_times(SparseRows z, Index rows,
                                                     const double* weights,
                                                     double* __restrict out) {
  for_each_row(z, rows, [=](Index i, const int* columns, const double* values, auto count) {
    const double weight = weights[i];
    for (int e = 0; e < count; ++e) out[columns[e]] += weight * values[e];
  });
}

SACPP_KERNEL inline void add_sparse_gram(SparseRows z, Strided<const double> d,
                                         const double* weights, bool upper, Strided<double> gram,
                                         double* between) {
  using Run = Eigen::Matrix<double, dense_run, 1>;
  const Index of_greater = upper ? gram.stride : 1;
  const Index of_lesser = upper ? 1 : gram.stride;
  double* __restrict const sums = gram.data;
  for (Index top = 0; top < d.rows; top += dense_run) {
    for_each_row(z, d.cols, [=](Index i, const int* columns, const double* values, auto count) {
      const Run weighted =
          (weights != nullptr ? weights[i] : 1) * Run::Map(d.data + i * d.stride + top);
      for (int e = 0; e < count; ++e)
        Run::Map(between + columns[e] * d.rows + top) += values[e] * weighted;
    });
  }
  for_each_row(z, d.cols, [=](Index i, const int* columns, const double* values, auto count) {
    const double weight = weights != nullptr ? weights[i] : 1;
    for (int e = 0; e < count; ++e) {
      const Index a = columns[e];
      const double weighted = weight * values[e];
      if (!upper) sums[a * (gram.stride + 1)] += weighted * values[e];
      for (int f = 0; f < e; ++f) {
        const Index b = columns[f];
        sums[std::max(a, b) * of_greater + std::min(a, b) * of_lesser] += weighted * values[f];
      }
    }
  });
}

}  // namespace sacpp::detail::kernels
