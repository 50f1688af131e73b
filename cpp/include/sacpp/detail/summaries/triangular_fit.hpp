#pragma once

#include <cmath>

#include "sacpp/detail/objective/collinearity.hpp"
#include "sacpp/detail/summaries/triangular.hpp"

namespace sacpp::detail {

/// The least-squares fit of a `Triangular` summary that has some rows.
struct TriangularFit {
  Coordinates coordinates;  ///< The summary's, whitened so that a Gram matrix has digits in them.
  Vector theta;
  Matrix root;  ///< W, with W W' the inverse of the penalised Gram matrix of the regressors.

  Mask collinear;
  double residual_norm = 0;

  /// `sample` has some or all of the summary's rows.
  TriangularFit(Triangular summary, double penalty, const Rounding& rounding, const Source& sample)
      : coordinates(summary.coordinates()) {
    const double weight = summary.weight();
    const Index count = coordinates.size();
    Matrix factor = std::move(summary).factor();
    Collinearity columns(coordinates, Array::Map(column_squares(factor).data(), count), weight,
                         rounding, sample);
    const Matrix unpenalised = penalty > 0 ? factor : Matrix();
    if (penalty > 0) absorb_diagonal(factor, coordinates.ridge(penalty));
    columns.settle(factor);
    collinear = columns.dropped();
    coordinates.whiten(columns.whitening());
    poll_interrupt();
    root = upper_inverse(factor.topLeftCorner(count, count));
    for (const Index j : marked(collinear)) root(j, j) = 0;
    theta = Vector::Map(&factor(0, count), count);
    solve_upper(factor, 0, count, theta.data());
    residual_norm = std::abs(factor(count, count));
    if (penalty == 0) {
      unpenalised_ = std::move(factor);
      return;
    }
    Design whitened(unpenalised);
    coordinates.whitening().apply(whitened);
    whitened.write(whitened.cols(), unpenalised_);
    is_penalised_ = true;
    Vector residuals = unpenalised_.col(count);
    add_product(-1, unpenalised_.leftCols(count), theta, residuals);
    residual_norm = residuals.norm();
  }

  /// Z'Z.
  Matrix moments() const {
    return gram_matrix(
        unpenalised_.topLeftCorner(theta.size() + Index{is_penalised_}, theta.size()));
  }

  /// W'Z'Z W: the meat between W and W' for independent errors of unit size.
  Matrix whitened_moments() const {
    if (!is_penalised_) return Matrix::Identity(theta.size(), theta.size());
    return gram_matrix(product(unpenalised_.leftCols(theta.size()), root));
  }

 private:
  Matrix unpenalised_;  ///< R.
  bool is_penalised_ = false;
};

}  // namespace sacpp::detail
