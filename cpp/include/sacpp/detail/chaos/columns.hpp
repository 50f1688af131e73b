#pragma once

#include <algorithm>
#include <numeric>

#include "sacpp/detail/kernels/kernels.hpp"

// Columns of numbers, one a design point. Each Eigen expression adds a tenth of a second to the
// build, so the fits use these and plain loops.

namespace sacpp::detail {

/// Sets a column of `target` to the numbers at `source`.
inline void set_column(Matrix& target, Index j, const double* source) {
  std::copy_n(source, target.rows(), &target(0, j));
}

inline Array column_of(const Matrix& source, Index j) {
  Array column(source.rows());
  std::copy_n(&source(0, j), source.rows(), column.data());
  return column;
}

inline double sum_of(const Array& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}
inline double dot(const Array& a, const Array& b) {
  return kernel.dot(a.data(), b.data(), a.size());
}
inline double least_of(const Array& values) {
  return *std::min_element(values.data(), values.data() + values.size());
}
inline double most_of(const Array& values) {
  return *std::max_element(values.data(), values.data() + values.size());
}

/// The values over their sum.
inline Array normalised(Array values) {
  const double total = sum_of(values);
  for (double& value : values) value /= total;
  return values;
}

}  // namespace sacpp::detail
