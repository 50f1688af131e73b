#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/theory/least_eigenvalue.hpp"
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
  constexpr double rounding = 1e-9;  // Of moments that the caller computed, as a share of them.
  const Index size = second_moment.rows();
  const double* entries = second_moment.data();
  bool valid = size > 0 && size == second_moment.cols() &&
               detail::kernel.are_finite(entries, second_moment.size());
  double trace = 0;
  for (Index j = 0; valid && j < size; ++j) trace += second_moment(j, j);
  for (Index j = 0; valid && j < size; ++j) {
    for (Index i = 0; i < j; ++i) {
      valid = valid &&
              std::abs(second_moment(i, j) - second_moment(j, i)) <= rounding * std::abs(trace);
    }
  }
  require(valid, "second_moment, E[XX'], must be a finite symmetric matrix");
  detail::require_not_negative(noise_variance, "noise_variance");
  const double mu = detail::least_eigenvalue(second_moment);
  require(mu > 8 * epsilon * trace,
          "E[XX'] must be positive definite, but its least eigenvalue is ", mu, " in a trace of ",
          trace, ": drop collinear columns, or put the columns on one scale");
  require(fourth_moment >= trace * trace * (1 - rounding) && fourth_moment < infinity,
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
  bool finite = detail::kernel.are_finite(y.data(), y.size());
  for (Index j = 0; j < x.cols(); ++j) {
    finite = finite && detail::kernel.are_finite(x.data() + j * x.outerStride(), x.rows());
  }
  require(finite, "X and y must be finite");
  const detail::Design design(x);
  const auto rows = static_cast<double>(x.rows());
  Matrix second_moment = detail::gram_matrix(x);
  Vector cross = Vector::Zero(x.cols());
  design.add_transposed_times(y.data(), cross);
  Array fitted;
  design.times(detail::Cholesky(second_moment).solve(cross), fitted);
  second_moment *= 1 / rows;
  Array norms(x.rows());
  detail::kernel.squared_norms(design.left(x.cols()), norms.data());
  double norm = 0, fourth = 0, noise = 0,
         joint = 0;  // The means of |X|^2, |X|^4, e^2 and e^2 |X|^2.
  for (Index i = 0; i < x.rows(); ++i) {
    const double square = std::pow(y[i] - fitted[i], 2);
    norm += norms[i] / rows;
    fourth += norms[i] * norms[i] / rows;
    noise += square / rows;
    joint += square * norms[i] / rows;
  }
  Constants found = regression_constants(second_moment, fourth, 0);
  found.c = std::max({found.c, 2 * noise * norm, 2 * joint});
  return found;
}

}  // namespace sacpp::theory
