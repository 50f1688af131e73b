#pragma once

#include <cmath>

#include "sacpp/summaries/mean.hpp"

namespace sacpp {

/// The unbiased covariance of the columns, and their means.
class CovarianceSummary : public Moments {
 public:
  static constexpr Index max_features = max_matrix_columns;

  CovarianceSummary() = default;

  CovarianceSummary(Index columns, const Options& options)
      : Moments(columns, order(options), options.cov_type == CovType::serial) {}

  void merge(const CovarianceSummary& other, const Options& /*options*/) { Moments::merge(other); }

  bool is_for(Index columns, const Options& options) const {
    return Moments::is_for(columns, order(options), options.cov_type == CovType::serial);
  }

  Result result(const Block& pending, const Options& options, const Source* /*whole*/) const {
    const Index size = pending.cols();
    Moments all = *this;
    all.add(pending);
    const double weight = all.total().weight;
    if (weight == 0) return Result::unknown(size * size, size);
    const double dof = weight > 1 ? weight - 1 : undefined;
    Matrix covariance = all.total().scatter.topLeftCorner(size, size) / dof;
    mirror(covariance);
    const Vector mean = all.total().mean.head(size);
    Result result;
    result.estimate = to_raw(covariance, all.frame());
    result.companion = all.frame().to_raw(mean);
    result.errors.dof = dof;
    Matrix errors;
    if (options.cov_type == CovType::serial) {
      result.errors = serial_errors(all, size * size, [&](const CentredSums& batch) -> Vector {
        Matrix products = batch.scatter / batch.weight;
        mirror(products);
        products += (batch.mean - mean) * (batch.mean - mean).transpose();
        return products.reshaped();
      });
      errors = result.errors.values.reshaped(size, size);
    } else if (options.cov_type == CovType::classical) {
      errors = covariance.diagonal() * covariance.diagonal().transpose() + covariance.cwiseAbs2();
      errors = (errors / dof).cwiseSqrt();
    } else if (options.std_errors) {
      Matrix features = all.total().scatter / weight;
      mirror(features);
      errors = (product_variances(features, mean) / dof).cwiseSqrt();
    } else {
      result.errors.values.resize(0);
      result.no_errors = "the errors of a covariance need fourth moments: use std_errors=True";
      return result;
    }
    result.errors.values = to_raw(errors, all.frame());
    return result;
  }

 private:
  static Order order(const Options& options) {
    const bool fourth = options.std_errors && options.cov_type != CovType::serial;
    return fourth ? Order::fourth : Order::covariances;
  }

  /// The variance of u_i u_j for u = z - mean, from the covariance of the features (z, z^2).
  static Matrix product_variances(const Matrix& features, const Vector& mean) {
    const Index size = mean.size();
    const auto to_squares = [&](const Matrix& sums) -> Matrix {
      return sums.bottomRows(size) - 2 * mean.asDiagonal() * sums.topRows(size);
    };
    const auto second = features.topLeftCorner(size, size);
    const Matrix fourth = to_squares(to_squares(features).transpose()) +
                          second.diagonal() * second.diagonal().transpose();
    return (fourth - second.cwiseAbs2()).cwiseMax(0.0);
  }

  /// Both units are applied in an order that neither overflows early nor breaks the symmetry.
  static Vector to_raw(const Matrix& products, const Frame& frame) {
    const Array root = frame.scale().sqrt().inverse();
    const Array unit = frame.scale().inverse();
    Vector raw(products.size());
    for (Index j = 0; j < products.cols(); ++j) {
      for (Index i = 0; i < products.rows(); ++i) {
        const double both = unit[i] * unit[j];
        const double half = root[i] * root[j];
        raw[j * products.rows() + i] =
            both < infinity && both > 1e-300 ? products(i, j) * both : products(i, j) * half * half;
      }
    }
    return raw;
  }
};

}  // namespace sacpp
