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

/// Takes `Width` columns, four registers at a time so that additions need not wait for each other.
template <Index Width, std::size_t Sums, class Take>
void fold_column_group(Columns z, Index first, const Take& take,
                       const std::array<double*, Sums>& out, Readahead& ahead) {
  constexpr Index depth = 4 / Width;
  std::array<Column, Width> columns;
  SACPP_UNROLL
  for (Index k = 0; k < Width; ++k) columns[k] = z.at[first + k];
  Lanes sums[4][Sums];
  SACPP_UNROLL
  for (std::size_t k = 0; k < 4 * Sums; ++k) sums[k / Sums][k % Sums] = splat(0);
  Index i = 0;
  for (; i + depth * lanes <= z.rows; i += depth * lanes) {
    SACPP_UNROLL
    for (Index k = 0; k < 4; ++k) {
      const Index row = i + k / Width * lanes;
      take(row, entry<Lanes>(columns[k % Width], row), sums[k]);
    }
    ahead.tick<Width == 1 ? lanes : Sums>();  // A lone column is as slow as its memory.
  }
  if constexpr (Width == 1) {
    for (; i + lanes <= z.rows; i += lanes) take(i, entry<Lanes>(columns[0], i), sums[0]);
    SACPP_UNROLL
    for (std::size_t s = 0; s < Sums; ++s) {
      sums[0][s] = add(add(sums[0][s], sums[1][s]), add(sums[2][s], sums[3][s]));
    }
  }
  SACPP_UNROLL
  for (std::size_t k = 0; k < Width * Sums; ++k) {
    out[k % Sums][first + k / Sums] += sum(sums[k / Sums][k % Sums]);
  }
  for (Index j = first; i < z.rows && j < first + Width; ++j) {
    double rest[Sums] = {};
    for (Index row = i; row < z.rows; ++row) take(row, entry<double>(z.at[j], row), rest);
    for (std::size_t s = 0; s < Sums; ++s) out[s][j] += rest[s];
  }
}

/// For each column, `take(i, value, sums)` updates `Sums` sums, which are added to `out`.
template <std::size_t Sums, class Take>
void fold_columns(Columns z, const Take& take, std::array<double*, Sums> out) {
  Readahead ahead;
  Index j = 0;
  for (; j + 4 <= z.cols; j += 4) fold_column_group<4>(z, j, take, out, ahead);
  for (; j < z.cols; ++j) fold_column_group<1>(z, j, take, out, ahead);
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
  const auto take = [weights](Index i, auto value, auto* sums) {
    sums[0] = multiply_add(value, load<decltype(value)>(weights + i), sums[0]);
  };
  fold_columns<1>(z, take, {out});
}

SACPP_KERNEL inline void add_power_sums(Columns z, const double* weights, double* firsts,
                                        double* squares) {
  const auto take = [weights](Index i, auto value, auto* sums) {
    const auto weighted =
        weights != nullptr ? multiply(value, load<decltype(value)>(weights + i)) : value;
    sums[0] = add(weighted, sums[0]);
    sums[1] = multiply_add(weighted, value, sums[1]);
  };
  fold_columns<2>(z, take, {firsts, squares});
}

}  // namespace sacpp::detail::kernels
