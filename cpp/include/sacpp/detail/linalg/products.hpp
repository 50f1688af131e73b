#pragma once

#include <algorithm>
#include <type_traits>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/detail/kernels/kernels.hpp"

// Every matrix product goes through one kernel. Eigen's own operator would run on the baseline
// instruction set, and each of its forms adds about a second to the build.

namespace sacpp::detail {

/// A matrix, vector, array, map or block that lies in memory column after column.
template <class Dense>
auto strided(Dense&& dense) {
  using Plain = std::decay_t<Dense>;
  static_assert(!Plain::IsRowMajor && Plain::InnerStrideAtCompileTime == 1,
                "a kernel needs columns that are contiguous");
  return Strided<std::remove_pointer_t<decltype(dense.data())>>{dense.data(), dense.rows(),
                                                                dense.cols(), dense.outerStride()};
}

/// A long product goes some columns at a time, between which pure work may be interrupted.
inline void add_strided_product(double factor, Strided<const double> a, Strided<const double> b,
                                Transposed transposed, Strided<double> out) {
  constexpr Index short_work = 1 << 22;  // Multiplications: well under a millisecond.
  constexpr Index panel = 512;           // Columns: enough for the product's full speed.
  const bool by_row = transposed == Transposed::right;
  if (out.rows * out.cols * (by_row ? b.cols : b.rows) < short_work)
    return kernel.add_product(factor, a, b, transposed, out);
  for (Index first = 0; first < out.cols; first += panel) {
    poll_if_pure();
    const Index count = std::min(panel, out.cols - first);
    const Strided<const double> part{b.data + first * (by_row ? 1 : b.stride),
                                     by_row ? count : b.rows, by_row ? b.cols : count, b.stride};
    kernel.add_product(factor, a, part, transposed,
                       {out.data + first * out.stride, out.rows, count, out.stride});
  }
}

/// out += factor * a b, with a or b transposed as asked. `out` must not overlap them.
template <class Left, class Right, class Out>
void add_product(double factor, const Left& a, const Right& b, Out&& out,
                 Transposed transposed = Transposed::neither) {
  add_strided_product(factor, strided(a), strided(b), transposed, strided(out));
}

/// a b, a'b or a b'.
template <class Left, class Right>
Matrix product(const Left& a, const Right& b, Transposed transposed = Transposed::neither) {
  Matrix result = Matrix::Zero(transposed == Transposed::left ? a.cols() : a.rows(),
                               transposed == Transposed::right ? b.rows() : b.cols());
  add_product(1, a, b, result, transposed);
  return result;
}

}  // namespace sacpp::detail
