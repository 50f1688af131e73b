#pragma once

#include <cmath>

#include "sacpp/detail/summaries/triangular.hpp"

namespace sacpp::detail {

/// The least-squares fit of a `Triangular` summary that has some rows, in its coordinates.
struct TriangularFit {
  Coordinates coordinates;
  Vector theta;
  Matrix root;  ///< W, with W W' the inverse of the penalised Gram matrix of the regressors.
  Mask collinear;
  double residual_norm = 0;

  TriangularFit(Triangular summary, double penalty) : coordinates(summary.coordinates()) {
    const double weight = summary.weight();
    const Index count = coordinates.size();
    Matrix factor = std::move(summary).factor();
    const Array spreads = column_squares(factor).sqrt();
    if (penalty > 0) {
      unpenalised_ = factor;
      const Vector ridge = coordinates.ridge(penalty);
      Matrix rows = Matrix::Zero(count, count + 1);
      for (Index j = 0; j < count; ++j) rows(j, j) = std::sqrt(ridge[j]);
      absorb_rows(factor, rows);
    }
    drop_collinear(factor, rounding_of(factor, spreads, weight));
    root = upper_inverse(factor.topLeftCorner(count, count));
    for (const Index j : marked(collinear)) root(j, j) = 0;
    theta = Vector::Map(&factor(0, count), count);
    solve_upper(factor, 0, count, theta.data());
    residual_norm = std::abs(factor(count, count));
    if (penalty == 0) return;
    Vector residuals = unpenalised_.col(count);
    add_product(-1, unpenalised_.leftCols(count), theta, residuals);
    residual_norm = residuals.norm();
  }

  /// W'Z'Z W: the meat between W and W' for independent errors of unit size.
  Matrix whitened_moments() const {
    if (unpenalised_.size() == 0) return Matrix::Identity(theta.size(), theta.size());
    return gram_matrix(product(unpenalised_.leftCols(theta.size()), root));
  }

 private:
  /// The length of the rounding errors in each column: those of the factorisation, and those of raw
  /// values that are far from 0.
  Array rounding_of(const Matrix& factor, const Array& spreads, double weight) const {
    constexpr double factorisation = 1e3 * epsilon;
    const Standardisation& units = coordinates.standardisation();
    Array rounding = factorisation * column_squares(factor).sqrt();
    for (Index j = 0, lead = factor.cols() - units.columns(); j < units.columns(); ++j) {
      if (spreads[lead + j] == 0) continue;
      rounding[lead + j] +=
          2 * epsilon * std::abs(units.centre()[j] * units.scale()[j]) * std::sqrt(weight);
    }
    return rounding;
  }

  /// Takes out each column that earlier ones explain to within their rounding and its own.
  void drop_collinear(Matrix& factor, const Array& rounding) {
    // Raw values that differ at all are distinct, however few digits of theirs differ.
    constexpr double most_rounding = 1e-3;
    collinear.setConstant(factor.cols() - 1, false);
    for (Index j = 0; j < collinear.size(); ++j) {
      Vector mix = Vector::Map(&factor(0, j), j + 1);
      const double most = most_rounding * mix.norm();
      const double own = std::abs(factor(j, j));
      if (own > 2 * most) continue;
      solve_upper(factor, 0, j, mix.data());
      double mixed = 0;
      for (Index k = 0; k < j; ++k) mixed += std::abs(mix[k]) * rounding[k];
      collinear[j] = !(own > std::min(rounding[j], most) + std::min(mixed, most));
      if (!collinear[j]) continue;
      std::fill_n(&factor(0, j), j + 1, 0.0);
      Matrix rest(1, factor.cols());
      for (Index k = 0; k < factor.cols(); ++k) rest(0, k) = std::exchange(factor(j, k), 0);
      absorb_rows(factor, rest);
      factor(j, j) = 1;
    }
  }

  Matrix unpenalised_;  ///< R, if there is a penalty.
};

}  // namespace sacpp::detail
