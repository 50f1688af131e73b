#pragma once

#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/roots/field.hpp"

namespace sacpp::detail {

/// The regression H = a + B'c + e on control variates c of mean zero. H - B'c has the mean of H and
/// less noise, provided that B was fitted on other draws.
class ControlVariates {
 public:
  Count seen() const { return seen_; }

  /// Adds so many stored draws to the sums, with their H in the rows of `h` from `first`.
  void add(const Shape& shape, const double* draws, const Matrix& h, Index first, Index rows) {
    if (seen_ == 0) {
      gram_.setZero(shape.controls + 1, shape.controls + 1);
      cross_.setZero(shape.controls + 1, shape.theta);
    }
    seen_ += rows;
    in_parts(shape, draws, rows, [&](Index done, Index count) {
      for (Index k = 0; k <= shape.controls; ++k) {
        for (Index i = k; i <= shape.controls; ++i)
          gram_(i, k) += kernel.dot(&z_(0, i), &z_(0, k), count);
        for (Index j = 0; j < shape.theta; ++j)
          cross_(k, j) += kernel.dot(&z_(0, k), &h(first + done, j), count);
      }
    });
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

  /// Takes B'c from the same rows of `h`. Before the first fit, B is 0.
  void subtract(const Shape& shape, const double* draws, Matrix& h, Index first, Index rows) {
    in_parts(shape, draws, rows, [&](Index done, Index count) {
      for (Index j = 0; j < coefficients_.cols(); ++j) {
        for (Index k = 0; k < shape.controls; ++k)
          kernel.add_scaled(-coefficients_(k, j), &z_(0, k + 1), &h(first + done, j), count);
      }
    });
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
  /// Calls `use(done, count)` with the regressors z = (1, c) of a few draws at a time in `z_`.
  template <class Use>
  void in_parts(const Shape& shape, const double* draws, Index rows, const Use& use) {
    constexpr Index cached_rows = 256;
    if (z_.size() == 0) z_.setOnes(cached_rows, shape.controls + 1);
    for (Index done = 0; done < rows; done += cached_rows) {
      const Index count = std::min(cached_rows, rows - done);
      const double* first = draws + done * shape.stride() + shape.x;
      for (Index k = 0; k < shape.controls; ++k) {
        for (Index i = 0; i < count; ++i) z_(i, k + 1) = first[i * shape.stride() + k];
      }
      use(done, count);
    }
  }

  Count seen_ = 0;
  Matrix gram_;          ///< The lower triangle of the sum of z z'.
  Matrix cross_;         ///< The sum of z H'.
  Matrix coefficients_;  ///< B.
  Matrix z_;
};

/// Controls each half of a group's rows of H, from `first`, by the regression on the other half.
inline void control_by_halves(const Shape& shape, const double* draws, Matrix& h, Index first,
                              Index rows) {
  ControlVariates halves[2];
  const Index starts[3] = {0, rows / 2, rows};
  for (const int k : {0, 1}) {
    halves[k].add(shape, draws + starts[k] * shape.stride(), h, first + starts[k],
                  starts[k + 1] - starts[k]);
    halves[k].fit();
  }
  for (const int k : {0, 1}) {
    halves[1 - k].subtract(shape, draws + starts[k] * shape.stride(), h, first + starts[k],
                           starts[k + 1] - starts[k]);
  }
}

}  // namespace sacpp::detail
