#pragma once

#include "sacpp/detail/kernels/table.hpp"

namespace sacpp::detail::kernels {

inline void add_product(double factor, Strided<const double> a, Strided<const double> b,
                        Transposed transposed, Strided<double> out) {
  using Stride = Eigen::OuterStride<>;
  const Eigen::Map<const Matrix, 0, Stride> left(a.data, a.rows, a.cols, Stride(a.stride));
  const Eigen::Map<const Matrix, 0, Stride> right(b.data, b.rows, b.cols, Stride(b.stride));
  Eigen::Map<Matrix, 0, Stride> sum(out.data, out.rows, out.cols, Stride(out.stride));
  if (transposed == Transposed::left) {
    sum.noalias() += factor * left.transpose() * right;
  } else if (transposed == Transposed::right) {
    sum.noalias() += factor * left * right.transpose();
  } else {
    sum.noalias() += factor * left * right;
  }
}

}  // namespace sacpp::detail::kernels
