#pragma once

#include "sacpp/core/random.hpp"
#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/linalg/design.hpp"

namespace sacpp {

/// An O(columns) stand-in for a row's leverage, with mean 1 over typical rows. Its terms are a
/// constant, the standardised squares (rare dummies, outliers), and two random directions of the
/// whitened row (rows that are unusual only jointly, such as a rare baseline category).
class Leverage {
 public:
  Leverage() = default;

  /// `moments` is the mean of z z'. A row outside the span of those rows scores very high.
  explicit Leverage(Matrix moments) : probes_(moments.rows(), 3) {
    const Index size = moments.rows();
    const Array squares = (moments.diagonal().array() > 0).select(moments.diagonal(), 1.0);
    moments.diagonal().array() += 1e-9 * squares;

    Random random(0);
    Matrix directions(size, 2);
    for (double& entry : directions.reshaped()) entry = 2 * random.uniform() - 1;
    directions.colwise().normalize();
    probes_.col(0) = squares.inverse() / (3 * static_cast<double>(size));
    const Cholesky factor(moments);
    for (Index k = 0; k < 2; ++k) {
      probes_.col(1 + k) = factor.solve_transposed(directions.col(k)) / std::sqrt(6.0);
    }
  }

  Index size() const { return probes_.rows(); }

  /// Writes the leverage of each row of `z`.
  void score(const Design& z, Array& scores) const {
    scores.resize(z.rows());
    kernel.quadratic_form(z.left(size()), probes_.data(), scores.data());
    scores += 1.0 / 3;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("probes", probes_);
    archive.expect(probes_.rows() == 0 || probes_.cols() == 3);
  }

 private:
  Matrix probes_;
};

}  // namespace sacpp
