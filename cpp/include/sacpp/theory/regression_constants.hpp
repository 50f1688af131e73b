#pragma once

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <algorithm>

#include "sacpp/theory/bounds.hpp"

namespace sacpp::theory {

/// The mu and c of `log_mse_bound`.
struct Constants {
  double mu;
  double c;
};

/// For least squares with noise independent of X, from E[XX'], E |X|^4 and the noise's variance:
/// mu is the least eigenvalue of E[XX'], and c = 2 max(variance E |X|^2, E |X|^4).
inline Constants regression_constants(const Matrix& second_moment, double fourth_moment,
                                      double noise_variance) {
  require(second_moment.size() > 0 && second_moment.rows() == second_moment.cols() &&
              all_finite(second_moment) && second_moment.isApprox(second_moment.transpose(), 1e-9),
          "second_moment, E[XX'], must be a finite symmetric matrix");
  detail::require_not_negative(noise_variance, "noise_variance");
  const Eigen::SelfAdjointEigenSolver<Matrix> spectrum(second_moment, Eigen::EigenvaluesOnly);
  const double mu = spectrum.eigenvalues()[0];
  const double trace = second_moment.trace();
  require(mu > 8 * epsilon * trace,
          "E[XX'] must be positive definite, but its least eigenvalue is ", mu, " in a trace of ",
          trace, ": drop collinear columns, or put the columns on one scale");
  require(fourth_moment >= trace * trace * (1 - 1e-9) && fourth_moment < infinity,
          "fourth_moment, E |X|^4, must be finite and at least (E |X|^2)^2 = ", trace * trace,
          ", got ", fourth_moment);
  return {mu, 2 * std::max(noise_variance * trace, fourth_moment)};
}

/// From rows, with their own moments. Real noise is seldom independent of X, so c also covers
/// 2 E[residual^2 |X|^2], and the bounds hold for draws from these rows.
inline Constants regression_constants(const MatrixView& x, const VectorView& y) {
  require(x.rows() == y.size(), "y has ", y.size(), " rows but X has ", x.rows());
  require(x.cols() >= 1 && x.cols() <= std::min<Index>(x.rows(), 10'000),
          "X must have from 1 to 10000 columns, and no fewer rows, got ", x.rows(), " by ",
          x.cols());
  require(all_finite(x) && all_finite(y), "X and y must be finite");
  const auto rows = static_cast<double>(x.rows());
  const Matrix second_moment = x.transpose() * x / rows;
  const Vector theta = second_moment.llt().solve(Matrix(x.transpose() * y / rows));
  const Array norms = x.rowwise().squaredNorm();
  const Array squares = (y - x * theta).array().square();
  Constants found = regression_constants(second_moment, norms.square().mean(), 0);
  found.c = std::max({found.c, 2 * squares.mean() * norms.mean(), 2 * (squares * norms).mean()});
  return found;
}

}  // namespace sacpp::theory
