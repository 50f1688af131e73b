#pragma once

#include <algorithm>
#include <numeric>

#include "sacpp/detail/linalg/gram.hpp"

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

inline Vector row_squares(const Matrix& rows) {
  Vector sums = Vector::Zero(rows.rows());
  if (rows.size() > 0) kernel.squared_norms(Design(rows).left(rows.cols()), sums.data());
  return sums;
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

/// The share of the mean noise that `precision_weights` takes as common. It moves only the
/// efficiency: more keeps a fit nearer to the projection, and less gives it a lower variance.
inline constexpr double projection_share = 0.1;

/// The weights 1 / (noise + common / importance) of a regression, over the largest. The terms left
/// out are large where the importance is small, so a variance that is common to the points, as the
/// lack of fit is, weighs them back to the inputs' law. So does the lack of any variance.
inline Array precision_weights(const Array& noise, const Array& common, const Array& importance) {
  constexpr double least = 1e-250;  // Its root and its inverse stay finite.
  Array weights(noise.size());
  for (Index i = 0; i < noise.size(); ++i) weights[i] = noise[i] + common[i] / importance[i];
  const double largest = most_of(weights);
  for (Index i = 0; i < noise.size(); ++i)
    weights[i] = largest > 0 ? 1 / std::max(weights[i] / largest, least) : importance[i];
  const double heaviest = most_of(weights);
  for (double& weight : weights) weight = std::max(weight / heaviest, least);
  return weights;
}

}  // namespace sacpp::detail
