#pragma once

#include <array>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/detail/kernels/readahead.hpp"
#include "sacpp/detail/kernels/table.hpp"

// Sums along the rows or the columns of Z. table.hpp states what each kernel does. The functions
// given to a fold take vector registers, or plain numbers for the last few rows.

namespace sacpp::detail::kernels {

template <class Value>
EIGEN_ALWAYS_INLINE Value entry(const Column& column, Index i) {
  return add(multiply_add(load<Value>(column.raw + i), splat<Value>(column.scale),
                          splat<Value>(column.shift)),
             splat<Value>(column.origin));
}

/// Takes `Group` values' worth of rows at a time from `first` on, and returns the first left over.
template <std::size_t Sums, class Value, Index Group, class Take, class Finish>
Index fold_row_groups(Columns z, Index first, const Take& take, const Finish& finish, double* out,
                      Readahead& ahead) {
  constexpr Index step = Eigen::internal::unpacket_traits<Value>::size;
  for (; first + Group * step <= z.rows; first += Group * step) {
    Value sums[Group][Sums];
    SACPP_UNROLL
    for (std::size_t k = 0; k < Group * Sums; ++k) sums[k / Sums][k % Sums] = splat<Value>(0);
    for (Index j = 0; j < z.cols; ++j) {
      const Column column = z.at[j];
      SACPP_UNROLL
      for (Index k = 0; k < Group; ++k) take(j, entry<Value>(column, first + k * step), sums[k]);
      if constexpr (Group > 1) ahead.tick<2>();
    }
    SACPP_UNROLL
    for (Index k = 0; k < Group; ++k) store(out + first + k * step, finish(sums[k]));
  }
  return first;
}

/// For each row, `take(j, value, sums)` updates `Sums` sums, and `out` gets `finish(sums)`.
template <std::size_t Sums, class Take, class Finish>
void fold_rows(Columns z, const Take& take, const Finish& finish, double* out) {
  constexpr Index group = Sums == 1 ? 8 : lanes >= 8 ? 4 : 3;  // The sums fit the registers.
  Readahead ahead;
  Index i = fold_row_groups<Sums, Lanes, group>(z, 0, take, finish, out, ahead);
  i = fold_row_groups<Sums, Lanes, 1>(z, i, take, finish, out, ahead);
  fold_row_groups<Sums, double, 1>(z, i, take, finish, out, ahead);
}

/// Takes `Width` columns, eight registers at a time so that additions need not wait for each other.
template <Index Width, class Take>
void fold_column_group(Columns z, Index first, const Take& take, double* out, Readahead& ahead) {
  constexpr Index depth = 8 / Width;
  std::array<Column, Width> columns;
  SACPP_UNROLL
  for (Index k = 0; k < Width; ++k) columns[k] = z.at[first + k];
  Lanes sums[8];
  SACPP_UNROLL
  for (Index k = 0; k < 8; ++k) sums[k] = splat(0);
  Index i = 0;
  for (; i + depth * lanes <= z.rows; i += depth * lanes) {
    SACPP_UNROLL
    for (Index k = 0; k < 8; ++k) {
      const Index row = i + k / Width * lanes;
      sums[k] = take(row, entry<Lanes>(columns[k % Width], row), sums[k]);
    }
    ahead.tick<Width == 1 ? 2 * lanes : 2>();  // A lone column is as slow as its memory.
  }
  SACPP_UNROLL
  for (Index k = Width; k < 8; ++k) sums[k % Width] = add(sums[k % Width], sums[k]);
  for (; i + lanes <= z.rows; i += lanes) {
    SACPP_UNROLL
    for (Index k = 0; k < Width; ++k) sums[k] = take(i, entry<Lanes>(columns[k], i), sums[k]);
  }
  SACPP_UNROLL
  for (Index k = 0; k < Width; ++k) out[first + k] += sum(sums[k]);
  for (; i < z.rows; ++i) {
    for (Index j = first; j < first + Width; ++j)
      out[j] = take(i, entry<double>(z.at[j], i), out[j]);
  }
}

/// For each column, `sum = take(i, value, sum)` makes a sum that is added to `out`.
template <class Take>
void fold_columns(Columns z, const Take& take, double* out) {
  Readahead ahead;
  Index j = 0;
  for (; j + 2 <= z.cols; j += 2) fold_column_group<2>(z, j, take, out, ahead);
  if (j < z.cols) fold_column_group<1>(z, j, take, out, ahead);
}

SACPP_KERNEL inline void times(Columns z, const double* theta, double* out) {
  const auto take = [theta](Index j, auto value, auto* sums) {
    sums[0] = multiply_add(value, splat<decltype(value)>(theta[j]), sums[0]);
  };
  fold_rows<1>(z, take, [](const auto* sums) { return sums[0]; }, out);
}

SACPP_KERNEL inline void squared_norms(Columns z, double* out) {
  const auto take = [](Index /*j*/, auto value, auto* sums) {
    sums[0] = multiply_add(value, value, sums[0]);
  };
  fold_rows<1>(z, take, [](const auto* sums) { return sums[0]; }, out);
}

SACPP_KERNEL inline void quadratic_form(Columns z, const double* abc, double* out) {
  const auto take = [abc, size = z.cols](Index j, auto value, auto* sums) {
    using Value = decltype(value);
    sums[0] = multiply_add(multiply(value, value), splat<Value>(abc[j]), sums[0]);
    sums[1] = multiply_add(value, splat<Value>(abc[size + j]), sums[1]);
    sums[2] = multiply_add(value, splat<Value>(abc[2 * size + j]), sums[2]);
  };
  const auto finish = [](const auto* sums) {
    return multiply_add(sums[1], sums[1], multiply_add(sums[2], sums[2], sums[0]));
  };
  fold_rows<3>(z, take, finish, out);
}

SACPP_KERNEL inline void add_transposed_times(Columns z, const double* weights, double* out) {
  const auto take = [weights](Index i, auto value, auto sum) {
    return multiply_add(value, load<decltype(value)>(weights + i), sum);
  };
  fold_columns(z, take, out);
}

SACPP_KERNEL inline void add_powers(Columns z, const double* weights, int power, double* sums) {
  const auto first = [](Index /*i*/, auto value, auto sum) { return add(value, sum); };
  const auto second = [weights](Index i, auto value, auto sum) {
    const auto weighted =
        weights != nullptr ? multiply(value, load<decltype(value)>(weights + i)) : value;
    return multiply_add(weighted, value, sum);
  };
  if (power == 2) return fold_columns(z, second, sums);
  weights != nullptr ? add_transposed_times(z, weights, sums) : fold_columns(z, first, sums);
}

}  // namespace sacpp::detail::kernels
