#pragma once

#include <cmath>

#include "sacpp/detail/summaries/mean.hpp"

namespace sacpp::detail {

/// The unbiased covariance of the columns, and their means.
class CovarianceSummary : public Moments {
 public:
  /// The matrices of the columns' number squared that a result holds at once.
  Index matrices = 5;

  CovarianceSummary(Index columns, const Options& options)
      : Moments(columns, has_fourth(options) ? Order::fourth : Order::covariances,
                options.cov_type == CovType::serial) {
    if (has_fourth(options)) matrices *= 4;              // The squares double each side.
    if (batches()) matrices += 2 * Index{most_batches};  // The batches, and a copy of them.
  }

  void merge(const CovarianceSummary& other, const Options& /*options*/) { Moments::merge(other); }

  Result result(const Block& pending, const Options& options, const Source* /*whole*/) const {
    const Index size = pending.cols();
    Moments all = *this;
    all.add(pending);
    const CentredSums& sums = all.total();
    if (sums.weight == 0) return Result::unknown(size * size, size);
    const double dof = sums.weight > 1 ? sums.weight - 1 : undefined;
    const auto covariance = [&](Index i, Index j) { return sums.scatter(i, j) / dof; };
    Result result;
    result.estimate = to_raw(symmetric(size, covariance), all.standardisation());
    result.companion = all.standardisation().to_raw(Array::Map(sums.mean.data(), size));
    result.dof[0] = dof;
    Matrix errors;
    if (options.cov_type == CovType::serial) {
      result.set_errors(serial_errors(all, size * size, [&](const CentredSums& batch) -> Vector {
        const Vector gap = batch.mean - sums.mean;
        const Matrix products = symmetric(size, [&](Index i, Index j) {
          return batch.scatter(i, j) / batch.weight + gap[i] * gap[j];
        });
        return Vector::Map(products.data(), products.size());
      }));
      errors = Matrix::Map(result.std_error.data(), size, size);
    } else if (options.cov_type == CovType::classical) {
      errors = symmetric(size, [&](Index i, Index j) {
        return std::sqrt((covariance(i, i) * covariance(j, j) + std::pow(covariance(i, j), 2)) /
                         dof);
      });
    } else if (options.std_errors) {
      errors = symmetric(
          size, [&](Index i, Index j) { return std::sqrt(product_variance(sums, i, j) / dof); });
    } else {
      result.no_errors = "the errors of a covariance need fourth moments: use std_errors=True";
      return result;
    }
    result.std_error = to_raw(errors, all.standardisation());
    return result;
  }

 private:
  static bool has_fourth(const Options& options) {
    return options.std_errors && options.cov_type != CovType::serial;
  }

  /// The matrix with `entry(i, j)` for i >= j.
  template <class Entry>
  static Matrix symmetric(Index size, const Entry& entry) {
    Matrix matrix(size, size);
    for (Index j = 0; j < size; ++j) {
      for (Index i = j; i < size; ++i) matrix(i, j) = entry(i, j);
    }
    mirror(matrix);
    return matrix;
  }

  /// The variance of u_i u_j for u = z - m, from the sums of the features (z, z^2). It is
  /// Cov(u_i^2, u_j^2) + Var u_i Var u_j - Cov(u_i, u_j)^2, where u^2 = z^2 - 2 m z + m^2.
  static double product_variance(const CentredSums& sums, Index i, Index j) {
    const Index squared = sums.mean.size() / 2;
    const auto cov = [&](Index a, Index b) {
      return sums.scatter(std::max(a, b), std::min(a, b)) / sums.weight;
    };
    const auto with_square = [&](Index a) {
      return cov(a, squared + j) - 2 * sums.mean[j] * cov(a, j);
    };
    const double of_squares = with_square(squared + i) - 2 * sums.mean[i] * with_square(i);
    return std::max(of_squares + cov(i, i) * cov(j, j) - cov(i, j) * cov(i, j), 0.0);
  }

  /// Both units are applied in an order that neither overflows early nor breaks the symmetry.
  static Vector to_raw(const Matrix& products, const Standardisation& standardisation) {
    const Array root = standardisation.scale().sqrt().inverse();
    const Array unit = standardisation.scale().inverse();
    Vector raw(products.size());
    for (Index j = 0; j < products.cols(); ++j) {
      for (Index i = 0; i < products.rows(); ++i) {
        const double both = unit[i] * unit[j];
        const double half = root[i] * root[j];
        raw[j * products.rows() + i] =
            std::isnormal(both) ? products(i, j) * both : products(i, j) * half * half;
      }
    }
    return raw;
  }
};

}  // namespace sacpp::detail
