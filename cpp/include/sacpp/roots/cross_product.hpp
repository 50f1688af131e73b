#pragma once

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"

namespace sacpp {

/// a'b, for tall operands. Packing them for the general product does not pay for a few columns.
inline Matrix cross_product(const MatrixView& a, const MatrixView& b) {
  if (a.cols() * b.cols() > 256) return a.transpose() * b;
  Matrix result(a.cols(), b.cols());
  for (Index k = 0; k < b.cols(); ++k) result.col(k).noalias() = a.transpose() * b.col(k);
  return result;
}

/// a'a, by a dot product for each pair of columns.
SACPP_KERNEL inline Matrix gram_by_pairs(const MatrixView& a) {
  using Lanes = Eigen::Array<double, 4 * kernels::lanes, 1>;
  using Register = Eigen::Array<double, kernels::lanes, 1>;
  constexpr Index step = Lanes::SizeAtCompileTime;
  const Index whole = a.rows() / step * step;
  Matrix gram(a.cols(), a.cols());
  for (Index j = 0; j < a.cols(); ++j) {
    for (Index k = j; k < a.cols(); ++k) {
      const double* left = a.col(j).data();
      const double* right = a.col(k).data();
      Lanes sums = Lanes::Zero();
      for (Index i = 0; i < whole; i += step) sums += Lanes::Map(left + i) * Lanes::Map(right + i);
      Index i = whole;
      for (; i + kernels::lanes <= a.rows(); i += kernels::lanes)
        sums.head<kernels::lanes>() += Register::Map(left + i) * Register::Map(right + i);
      double dot = sums.sum();
      for (; i < a.rows(); ++i) dot += left[i] * right[i];
      gram(j, k) = gram(k, j) = dot;
    }
  }
  return gram;
}

/// a'a, for a tall operand.
inline Matrix gram_of(const MatrixView& a) {
  return a.cols() <= 32 ? gram_by_pairs(a) : cross_product(a, a);
}

}  // namespace sacpp
