#pragma once

#include <cmath>

#include "sacpp/core/random.hpp"
#include "sacpp/detail/linalg/cholesky.hpp"

namespace sacpp::detail {

/// An O(columns) stand-in for a row's leverage z'M^-1 z / p, where M is the mean of z z'. It is the
/// mean of three terms, each 1 on average: a constant; the mean of z_j^2 / M_jj, for rare dummies
/// and outliers; and the mean square of two random directions of the whitened row, for rows that
/// are unusual only jointly, such as those of a rare reference category.
class Leverage {
 public:
  Leverage() = default;

  /// A row outside the span of those behind `moments`, which is M, scores very high.
  /// M is 0 for the `references` of factors, which have these mean squares.
  explicit Leverage(Matrix moments, const Indices& references = {}, const Vector& squares = {})
      : terms_(moments.rows(), 3) {
    constexpr double ridge = 1e-9;  // Above the rounding of M, and sets that high score.
    const Index size = moments.rows();
    for (Index j = 0; j < size; ++j) {
      const double square = moments(j, j) > 0 ? moments(j, j) : 1;
      moments(j, j) += ridge * square;
      terms_(j, 0) = 1 / (3 * square * static_cast<double>(size));
    }
    Mask pinned = Mask::Constant(size, false);
    for (Index k = 0; k < squares.size(); ++k) {
      pinned[references[k]] = true;
      if (squares[k] > 0) terms_(references[k], 0) /= squares[k];
    }
    const Cholesky factor(moments, pinned);
    Random random(0);
    for (const Index k : {1, 2}) {
      Vector direction(size);
      for (double& entry : direction) entry = 2 * random.uniform() - 1;
      // A unit direction's square has the mean 1, and these two share a third of the score.
      direction /= std::sqrt(6 * direction.squaredNorm());
      terms_.col(k) = factor.solve_transposed(direction);
    }
  }

  Index size() const { return terms_.rows(); }

  /// Writes the score of each row of `z`.
  void score(const Design& z, Array& scores) const {
    scores.resize(z.rows());
    z.quadratic_form(terms_, scores.data());
    scores += 1.0 / 3;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("terms", terms_);
    archive.expect(terms_.rows() == 0 || terms_.cols() == 3);
  }

 private:
  Matrix terms_;
};

}  // namespace sacpp::detail
