#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sacpp/kernels/upper_triangle.hpp"

namespace sacpp {

/// Marks some of a parameter's coordinates.
using Mask = Eigen::Array<bool, Eigen::Dynamic, 1>;

/// The Cholesky factor of a symmetric matrix, in the columns' own order. A column that earlier ones
/// explain is dropped: solutions are 0 there. Nothing depends on the columns' units.
class Cholesky {
 public:
  /// Rounding in a Gram matrix hides a column's unexplained share below this.
  static constexpr double gram_tolerance = 1e-12;

  /// Reads the lower triangle. The `pinned` columns are dropped too.
  explicit Cholesky(const Matrix& matrix, const Mask& pinned = {},
                    double tolerance = gram_tolerance)
      : lower_(matrix.triangularView<Eigen::Lower>()),
        dropped_(pinned.size() > 0 ? pinned : Mask::Constant(matrix.rows(), false)) {
    constexpr Index panel = 64;
    const Index size = matrix.rows();
    for (Index first = 0; first < size; first += panel) {
      const Index width = std::min(panel, size - first);
      lower_.block(first, first, size - first, width).noalias() -=
          lower_.bottomLeftCorner(size - first, first) *
          lower_.block(first, 0, width, first).transpose();
      for (Index j = first; j < first + width; ++j) {
        eliminate(j, first, tolerance * std::abs(matrix(j, j)));
      }
    }
    for (Index j = 0; j < size; ++j) {
      lower_.col(j).head(j).setZero();
      if (!dropped_[j]) continue;
      lower_.row(j).setZero();
      lower_(j, j) = 1;
    }
  }

  const Mask& dropped() const { return dropped_; }
  bool indefinite() const { return indefinite_; }

  /// L, with the identity's row and column in place of each dropped one.
  const Matrix& lower() const { return lower_; }

  Vector solve(const Vector& right) const {
    Vector solution = dropped_.select(0, right);
    const Index size = solution.size();
    for (Index j = 0; j < size; ++j) {
      solution[j] /= lower_(j, j);
      solution.tail(size - j - 1) -= solution[j] * lower_.col(j).tail(size - j - 1);
    }
    return solve_transposed(solution);
  }

  /// Solves L' x = right.
  Vector solve_transposed(const Vector& right) const {
    Vector solution = dropped_.select(0, right);
    const Index size = solution.size();
    for (Index j = size - 1; j >= 0; --j) {
      solution[j] -= lower_.col(j).tail(size - j - 1).dot(solution.tail(size - j - 1));
      solution[j] /= lower_(j, j);
    }
    return solution;
  }

  /// It has zero rows and columns for the dropped ones.
  Matrix inverse() const {
    Matrix root = upper_inverse(lower_.transpose());
    root.diagonal() = dropped_.select(0, root.diagonal());
    return times_own_transpose(root);
  }

 private:
  void eliminate(Index j, Index first, double noise) {
    const Index below = lower_.rows() - j;
    auto column = lower_.col(j).tail(below);
    column.noalias() -= lower_.block(j, first, below, j - first) *
                        lower_.row(j).segment(first, j - first).transpose();
    if (!dropped_[j] && !(column[0] > noise)) {
      dropped_[j] = true;
      indefinite_ = indefinite_ || !(column[0] >= -1e3 * noise);
    }
    if (dropped_[j]) {
      column.setZero();
    } else {
      column /= std::sqrt(column[0]);
    }
  }

  Matrix lower_;
  Mask dropped_;
  bool indefinite_ = false;
};

/// Whether a matrix (its lower triangle) is so well conditioned, apart from the `pinned` columns,
/// that single precision would move its inverse by less than about 1e-4.
///
/// The test is LINPACK's: solve L y = +-sqrt(diagonal), choosing each sign to make y grow.
inline bool bears_single(const Matrix& matrix, const Mask& pinned) {
  const Cholesky factor(matrix, pinned);
  const Array diagonal = pinned.select(0.0, matrix.diagonal().array());
  const double floor = 1e-12 * diagonal.maxCoeff();
  if ((factor.dropped() != pinned).any() || !(pinned || diagonal > floor).all()) return false;
  const Index size = matrix.rows();
  Vector y = Vector::Zero(size);
  for (Index j = 0; j < size; ++j) {
    y[j] = (y[j] + std::copysign(std::sqrt(diagonal[j]), y[j])) / factor.lower()(j, j);
    y.tail(size - j - 1) -= y[j] * factor.lower().col(j).tail(size - j - 1);
  }
  return y.squaredNorm() < 1e3 * static_cast<double>(size);
}

/// The positions that are set.
inline std::vector<Index> marked(const Mask& mask) {
  std::vector<Index> positions;
  for (Index j = 0; j < mask.size(); ++j) {
    if (mask[j]) positions.push_back(j);
  }
  return positions;
}

}  // namespace sacpp
