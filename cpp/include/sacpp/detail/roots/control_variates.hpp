#pragma once

#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/roots/field.hpp"

namespace sacpp::detail {

/// The regression H = a + B'c + e on control variates c of mean zero. H - B'c has the mean of H and
/// less noise, provided that B was fitted on other draws.
class ControlVariates {
 public:
  Count seen() const { return seen_; }

  /// Adds a stored draw to the sums, with its H in a row of `h`.
  void add(const Shape& shape, const double* draw, const Matrix& h, Index row) {
    if (seen_++ == 0) {
      gram_.setZero(shape.controls + 1, shape.controls + 1);
      cross_.setZero(shape.controls + 1, shape.theta);
    }
    const auto regressor = [&](Index k) { return k == 0 ? 1 : draw[shape.x + k - 1]; };
    for (Index k = 0; k <= shape.controls; ++k) {
      const double z = regressor(k);
      for (Index i = k; i <= shape.controls; ++i) gram_(i, k) += regressor(i) * z;
      for (Index j = 0; j < shape.theta; ++j) cross_(k, j) += z * h(row, j);
    }
  }

  /// Sets B from the draws added so far. A variate that others explain gets 0.
  void fit() {
    const Cholesky factor(gram_);
    coefficients_.resize(gram_.rows() - 1, cross_.cols());
    for (Index j = 0; j < cross_.cols(); ++j) {
      const Vector solution = factor.solve(cross_.col(j));
      for (Index k = 1; k < solution.size(); ++k) coefficients_(k - 1, j) = solution[k];
    }
  }

  /// Takes B'c from a row of `h`. Before the first fit, B is 0.
  void subtract(const Shape& shape, const double* draw, Matrix& h, Index row) const {
    for (Index j = 0; j < coefficients_.cols(); ++j) {
      for (Index k = 0; k < shape.controls; ++k)
        h(row, j) -= coefficients_(k, j) * draw[shape.x + k];
    }
  }

  /// Whether the stored sizes suit a problem of this shape.
  bool fits(const Shape& shape) const {
    const auto is = [](const Matrix& m, Index rows, Index cols) {
      return m.rows() == rows && m.cols() == cols;
    };
    const Index regressors = shape.controls + 1;
    return (is(coefficients_, 0, 0) || is(coefficients_, shape.controls, shape.theta)) &&
           (seen_ == 0 ||
            (is(gram_, regressors, regressors) && is(cross_, regressors, shape.theta)));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("seen", seen_)("gram", gram_)("cross", cross_)("coefficients", coefficients_);
    archive.expect(seen_ >= 0 && seen_ < Count{1} << 62);
  }

 private:
  Count seen_ = 0;
  Matrix gram_;          ///< The lower triangle of the sum of z z', where z = (1, c).
  Matrix cross_;         ///< The sum of z H'.
  Matrix coefficients_;  ///< B.
};

/// Controls each half of a group's rows of H, from `first`, by the regression on the other half.
inline void control_by_halves(const Shape& shape, const double* draws, Matrix& h, Index first,
                              Index rows) {
  ControlVariates halves[2];
  const auto half = [&](Index i) { return i < rows / 2 ? 0 : 1; };
  for (Index i = 0; i < rows; ++i)
    halves[half(i)].add(shape, draws + i * shape.stride(), h, first + i);
  for (ControlVariates& regression : halves) regression.fit();
  for (Index i = 0; i < rows; ++i) {
    halves[1 - half(i)].subtract(shape, draws + i * shape.stride(), h, first + i);
  }
}

}  // namespace sacpp::detail
