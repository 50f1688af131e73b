#pragma once

#include <type_traits>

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

/// out += factor * a b, with a or b transposed as asked. `out` must not overlap them.
template <class Left, class Right, class Out>
void add_product(double factor, const Left& a, const Right& b, Out&& out,
                 Transposed transposed = Transposed::neither) {
  kernel.add_product(factor, strided(a), strided(b), transposed, strided(out));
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
