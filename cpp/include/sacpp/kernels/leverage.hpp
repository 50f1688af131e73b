#pragma once

#include "sacpp/core/random.hpp"
#include "sacpp/kernels/cholesky.hpp"
#include "sacpp/kernels/lanes.hpp"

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
    const Matrix root = Cholesky(moments).inverse_root();
    Random random(0);
    Matrix directions(size, 2);
    for (double& entry : directions.reshaped()) entry = 2 * random.uniform() - 1;
    directions.colwise().normalize();
    probes_.col(0) = squares.inverse() / (3 * static_cast<double>(size));
    probes_.rightCols(2) = root * directions / std::sqrt(6.0);
  }

  Index size() const { return probes_.rows(); }

  /// Multiplies each of `scores` by the leverage of that row of `z`.
  void apply(const MatrixView& z, Array& scores) const {
    constexpr Index group = 4 * kernels::lanes;
    Index i = 0;
    for (; i + group <= z.rows(); i += group) apply_to<group>(z, i, scores);
    for (; i < z.rows(); ++i) apply_to<1>(z, i, scores);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(probes_);
    archive.expect(probes_.rows() == 0 || probes_.cols() == 3);
  }

 private:
  template <int Rows>
  void apply_to(const MatrixView& z, Index first, Array& scores) const {
    using Group = Eigen::Array<double, Rows, 1>;
    Group squares = Group::Constant(1.0 / 3);
    Group one = Group::Zero();
    Group two = Group::Zero();
    for (Index j = 0; j < size(); ++j) {
      const auto values = z.col(j).segment<Rows>(first).array();
      squares += values.square() * probes_(j, 0);
      one += values * probes_(j, 1);
      two += values * probes_(j, 2);
    }
    scores.segment<Rows>(first) *= squares + one.square() + two.square();
  }

  Matrix probes_;
};

}  // namespace sacpp
