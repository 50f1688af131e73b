#pragma once

#include <algorithm>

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
      visit(i, z.columns + first, z.values + first, Count);
    }
  }
}

SACPP_KERNEL inline int place_entries(const int* ids, const double* raw, int count, Places places,
                                      int* __restrict columns, double* __restrict values) {
  SACPP_UNROLL
  for (int e = 0; e < count; ++e) {
    if (ids[e] >= places.ids) return e;
    const int feature = places.features[ids[e]];
    if (feature < 0) return e;
    columns[e] = places.first + feature;
    values[e] = raw[e] * places.scales[feature];
  }
  return count;
}

SACPP_KERNEL inline void add_sparse_times(SparseRows z, Index rows, const double* theta,
                                          double* out) {
  for_each_row(z, rows, [=](Index i, const int* columns, const double* values, int count) {
    double sum = out[i];
    for (int e = 0; e < count; ++e) sum += values[e] * theta[columns[e]];
    out[i] = sum;
  });
}

/// Rows in a run of one level would each wait for the last one's addition, so where it pays, odd
/// rows have sums of their own.
SACPP_KERNEL inline void add_sparse_transposed_times(SparseRows z, Index rows,
                                                     const double* weights, Index width,
                                                     double* out) {
  Vector odd = Vector::Zero(width < rows ? width : 0);
  double* const sums[2] = {out, odd.size() > 0 ? odd.data() : out};
  for_each_row(z, rows, [=](Index i, const int* columns, const double* values, int count) {
    const double weight = weights[i];
    double* const to = sums[i & 1];
    for (int e = 0; e < count; ++e) to[columns[e]] += weight * values[e];
  });
  Vector::Map(out, odd.size()) += odd;
}

/// One loop adds a row to both sums, so that its additions need not wait for each other.
template <bool Upper>
SACPP_KERNEL void add_sparse_gram_to(SparseRows z, Strided<const double> d, const double* weights,
                                     Strided<double> gram, double* between) {
  using Run = Eigen::Matrix<double, dense_run, 1>;
  for_each_row(
      z, d.cols,
      [=](Index i, const int* __restrict columns, const double* __restrict values, int count) {
        const double weight = weights != nullptr ? weights[i] : 1;
        for (Index top = 0; top < d.rows; top += dense_run) {
          const Run weighted = weight * Run::Map(d.data + i * d.stride + top);
          for (int e = 0; e < count; ++e)
            Run::Map(between + columns[e] * d.rows + top) += values[e] * weighted;
        }
        double* __restrict const sums = gram.data;
        SACPP_UNROLL
        for (int e = 0; e < count; ++e) {
          const Index a = columns[e];
          const double weighted = weight * values[e];
          if (!Upper) sums[a * gram.stride + a] += weighted * values[e];
          SACPP_UNROLL
          for (int f = 0; f < e; ++f) {
            const Index one = a * gram.stride + columns[f];
            const Index other = columns[f] * gram.stride + a;
            sums[Upper ? std::max(one, other) : std::min(one, other)] += weighted * values[f];
          }
        }
      });
}

inline void add_sparse_gram(SparseRows z, Strided<const double> d, const double* weights,
                            bool upper, Strided<double> gram, double* between) {
  upper ? add_sparse_gram_to<true>(z, d, weights, gram, between)
        : add_sparse_gram_to<false>(z, d, weights, gram, between);
}

}  // namespace sacpp::detail::kernels
