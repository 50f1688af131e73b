#pragma once

#include <utility>

#include "sacpp/detail/objective/coordinates.hpp"

namespace sacpp::detail {

/// The Hessian P of a penalty theta'P theta / 2. It is diagonal unless regressors are whitened.
class Ridge {
 public:
  Ridge() = default;
  explicit Ridge(Vector diagonal) : diagonal_(std::move(diagonal)) {}

  /// Of penalty * |raw coef|^2 / 2.
  Ridge(const Coordinates& coordinates, double penalty) : Ridge(coordinates.ridge(penalty)) {
    if (penalty == 0 || coordinates.whitening().empty()) return;
    Matrix restored = Matrix::Identity(size(), size());
    coordinates.whitening().restore_coefficients(restored.data(), restored.size());
    whole_ = gram_matrix(restored, diagonal_.data());
  }

  Index size() const { return diagonal_.size(); }

  Vector times(const Vector& theta) const {
    if (whole_.size() == 0) return diagonal_.cwiseProduct(theta);
    Vector result = Vector::Zero(size());
    add_product(1, whole_, theta, result);
    return result;
  }

  void add_to(Matrix& hessian) const {
    if (whole_.size() > 0) {
      kernel.add_scaled(1, whole_.data(), hessian.data(), whole_.size());
    } else {
      for (Index j = 0; j < hessian.rows(); ++j) hessian(j, j) += diagonal_[j];
    }
  }

 private:
  Vector diagonal_;  ///< P before any whitening.
  Matrix whole_;     ///< P after it, or empty.
};

}  // namespace sacpp::detail
