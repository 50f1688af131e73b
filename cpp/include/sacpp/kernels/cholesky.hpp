#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sacpp/core/types.hpp"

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
    for (Index j = size - 1; j >= 0; --j) {
      solution[j] -= lower_.col(j).tail(size - j - 1).dot(solution.tail(size - j - 1));
      solution[j] /= lower_(j, j);
    }
    return solution;
  }

  /// W with W W' the inverse, and zero rows for the dropped columns.
  Matrix inverse_root() const {
    Matrix root = (!dropped_).cast<double>().matrix().asDiagonal();
    lower_.transpose().triangularView<Eigen::Upper>().solveInPlace(root);
    return root;
  }

  Matrix inverse() const {
    const Matrix root = inverse_root();
    return root * root.transpose();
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

/// The positions that are set.
inline std::vector<Index> marked(const Mask& mask) {
  std::vector<Index> positions;
  for (Index j = 0; j < mask.size(); ++j) {
    if (mask[j]) positions.push_back(j);
  }
  return positions;
}

}  // namespace sacpp
