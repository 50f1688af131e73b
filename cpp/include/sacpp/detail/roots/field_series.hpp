#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sacpp/detail/roots/pooled_root.hpp"
#include "sacpp/detail/stats/mixing.hpp"

namespace sacpp::detail {

/// The means of H and of theta over consecutive batches of equal size. Their spread gives the
/// errors where the draws within a batch are dependent: in a quasi-random replicate, or on chains.
class FieldSeries {
 public:
  /// A batch joins so many calls of `add`.
  explicit FieldSeries(Count batch_length = 1) : batch_length_(batch_length) {}

  Index batches() const { return static_cast<Index>(added_ / batch_length_); }

  void add(const double* theta, const Vector& mean) {
    if (added_ == 0) origin_ = Vector::Map(theta, mean.size());
    if (added_++ % batch_length_ == 0) sums_.resize(sums_.size() + 2 * mean.size());
    double* sums = &sums_[sums_.size() - 2 * mean.size()];
    for (Index j = 0; j < mean.size(); ++j) {
      sums[j] += mean[j];
      sums[mean.size() + j] += theta[j] - origin_[j];
    }
  }

  /// h - A (theta - the first theta), a row for each whole batch: H as it would have been at one
  /// theta. An empty slope leaves h as it is.
  Matrix residuals(const Matrix& slope = {}) const {
    Matrix found = means(0);
    if (slope.size() > 0) add_product(-1, means(1), slope, found, Transposed::right);
    return found;
  }

  /// Of the mean of the residuals. If the batches are dependent, `errors` are its diagonal's roots.
  Matrix covariance(const Matrix& slope = {}, const Vector& errors = {}) const {
    Matrix deviations = residuals(slope);
    const auto count = static_cast<double>(batches());
    for (Index j = 0; j < deviations.cols(); ++j) {
      const SampleMean own = sample_mean(&deviations(0, j), batches());
      const double inflation =
          errors.size() > 0 && own.std_error > 0 ? errors[j] / own.std_error : 1;
      for (Index k = 0; k < batches(); ++k)
        deviations(k, j) =
            (deviations(k, j) - own.mean) * inflation / std::sqrt(count * (count - 1));
    }
    Matrix found = gram_matrix(deviations);
    for (Index j = 0; j < errors.size(); ++j) found(j, j) = errors[j] * errors[j];
    return found;
  }

  /// Of the mean of the residuals.
  Vector skewness(const Matrix& slope) const {
    const Matrix values = residuals(slope);
    Vector found(values.cols());
    for (Index j = 0; j < found.size(); ++j)
      found[j] = serial_mean(&values(0, j), batches()).skewness;
    return found;
  }

  /// Puts the batches in the place of the pool's blocks.
  void replace_blocks(PooledRoot& pool, const Vector& errors = {}) const {
    Vector theta = origin_;
    Vector mean(theta.size());
    const Matrix fields = means(0);
    const Matrix thetas = means(1);
    for (Index j = 0; j < theta.size(); ++j) {
      theta[j] += sample_mean(&thetas(0, j), batches()).mean;
      mean[j] = sample_mean(&fields(0, j), batches()).mean;
    }
    pool.replace_blocks(theta, mean, covariance(pool.field().slope, errors));
  }

 private:
  /// Of H in part 0, and of theta less the first in part 1.
  Matrix means(Index part) const {
    const Index size = origin_.size();
    Matrix found(batches(), size);
    for (Index k = 0; k < found.rows(); ++k) {
      for (Index j = 0; j < size; ++j)
        found(k, j) = sums_[(2 * k + part) * size + j] / static_cast<double>(batch_length_);
    }
    return found;
  }

  Count batch_length_;
  Count added_ = 0;
  Vector origin_;
  std::vector<double> sums_;
};

}  // namespace sacpp::detail
