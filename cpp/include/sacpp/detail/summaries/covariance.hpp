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
    if (options.weight_type == WeightType::sampling && has_fourth(options)) keep_squared_weights();
  }

  void merge(const CovarianceSummary& other, const Options& /*options*/) { Moments::merge(other); }

  Result result(const Block& pending, const Options& options, const AllRows* /*whole*/) const {
    const Index size = pending.cols();
    Moments all = *this;
    all.add(pending);
    const CentredSums& sums = all.total();
    if (sums.weight == 0) return Result::unknown(size * size, size);
    const WeightSums weights = all.weights(options.weight_type);
    const double rows = weights.effective_rows();
    const double dof = rows > 1 ? rows - 1 : undefined;
    const double divisor = sums.weight / rows * dof;
    const auto covariance = [&](Index i, Index j) { return sums.scatter(i, j) / divisor; };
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
      // The products of two rows about their mean are equal, and show no spread.
      const WeightSums::Correction correction = weights.correction(options.cov_type);
      const double factor = rows > 2 ? correction.factor / rows : undefined;
      result.dof[0] = correction.dof;
      errors = symmetric(size, [&](Index i, Index j) {
        return std::sqrt(product_variance(sums, all.under_squares(), i, j) * factor);
      });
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

  /// The mean of (u_i u_j - C_ij)^2 under the squared weights, where u = z - m, and m and C are the
  /// weighted mean and covariance. The sums are of the features (z, z^2), and E u_i^2 u_j^2 =
  /// Cov(u_i^2, u_j^2) + E u_i^2 E u_j^2 with u^2 = z^2 - 2 m z + m^2.
  static double product_variance(const CentredSums& sums, const CentredSums& under_squares, Index i,
                                 Index j) {
    const Index squared = sums.mean.size() / 2;
    const auto cov = [&](Index a, Index b) {
      return under_squares.scatter(std::max(a, b), std::min(a, b)) / under_squares.weight;
    };
    const auto gap = [&](Index a) { return under_squares.mean[a] - sums.mean[a]; };
    const auto mean_product = [&](Index a, Index b) { return cov(a, b) + gap(a) * gap(b); };
    const auto with_square = [&](Index a) {
      return cov(a, squared + j) - 2 * sums.mean[j] * cov(a, j);
    };
    const double of_squares = with_square(squared + i) - 2 * sums.mean[i] * with_square(i);
    const double centre = sums.scatter(i, j) / sums.weight;
    return std::max(of_squares + mean_product(i, i) * mean_product(j, j) -
                        centre * (2 * mean_product(i, j) - centre),
                    0.0);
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
