#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sacpp/detail/linalg/triangle.hpp"

namespace sacpp::detail {

/// Marks some of a parameter's coordinates.
using Mask = Eigen::Array<bool, Eigen::Dynamic, 1>;

/// The positions that are set.
inline std::vector<Index> marked(const Mask& mask) {
  std::vector<Index> positions;
  for (Index j = 0; j < mask.size(); ++j) {
    if (mask[j]) positions.push_back(j);
  }
  return positions;
}

/// The Cholesky factor L of a symmetric matrix, in the columns' own order. A column that earlier
/// ones explain is dropped: solutions are 0 there. Nothing depends on the columns' units.
class Cholesky {
 public:
  /// Rounding in a Gram matrix hides a pivot below this share of its diagonal entry.
  static constexpr double gram_tolerance = 1e-12;

  /// Reads the lower triangle. The `pinned` columns are dropped too. If some columns have been
  /// eliminated already, `diagonal` is what the matrix's was before.
  explicit Cholesky(const Matrix& matrix, const Mask& pinned = {},
                    double tolerance = gram_tolerance, const double* diagonal = nullptr)
      : lower_(matrix), dropped_(pinned) {
    constexpr Index panel = 64;
    const Index size = matrix.rows();
    if (pinned.size() == 0) dropped_.setConstant(size, false);
    for (Index first = 0; first < size; first += panel) {
      const Index width = std::min(panel, size - first);
      add_product(-1, lower_.block(first, 0, size - first, first),
                  lower_.block(first, 0, width, first),
                  lower_.block(first, first, size - first, width), Transposed::right);
      for (Index j = first; j < first + width; ++j) {
        eliminate(j, first, tolerance * std::abs(diagonal != nullptr ? diagonal[j] : matrix(j, j)));
      }
    }
    for (Index j = 0; j < size; ++j) {
      std::fill_n(&lower_(0, j), j, 0.0);
      if (!dropped_[j]) continue;
      for (Index k = 0; k < j; ++k) lower_(j, k) = 0;
      lower_(j, j) = 1;
    }
  }

  const Mask& dropped() const { return dropped_; }

  /// Whether some pivot was negative by more than rounding.
  bool indefinite() const { return indefinite_; }

  /// L, with the identity's row and column in place of each dropped one.
  const Matrix& lower() const { return lower_; }

  /// Solves L L' x = right.
  Vector solve(Vector right) const { return solve_transposed(solve_lower(std::move(right))); }

  /// Solves L x = right.
  Vector solve_lower(Vector right) const {
    for (Index j = 0, size = right.size(); j < size; ++j) {
      right[j] = dropped_[j] ? 0 : right[j] / lower_(j, j);
      kernel.add_scaled(-right[j], &lower_(j, j) + 1, &right[j] + 1, size - j - 1);
    }
    return right;
  }

  /// Solves L' x = right.
  Vector solve_transposed(Vector right) const {
    for (Index size = right.size(), j = size - 1; j >= 0; --j) {
      const double known = kernel.dot(&lower_(j, j) + 1, &right[j] + 1, size - j - 1);
      right[j] = dropped_[j] ? 0 : (right[j] - known) / lower_(j, j);
    }
    return right;
  }

  /// The upper-triangular W = L^-T, for which W W' is the inverse.
  Matrix inverse_root() const {
    Matrix root(lower_.rows(), lower_.rows());
    kernel.transpose(lower_.data(), lower_.rows(), strided(root));
    root = upper_inverse(root);
    for (const Index j : marked(dropped_)) root(j, j) = 0;
    return root;
  }

  /// It has zero rows and columns for the dropped ones.
  Matrix inverse() const { return times_own_transpose(inverse_root()); }

 private:
  void eliminate(Index j, Index first, double noise) {
    constexpr double clearly = 1e3;  // Times the noise, which is itself only an estimate.
    const Index below = lower_.rows() - j;
    double* const column = &lower_(j, j);
    add_product(-1, lower_.block(j, first, below, j - first), lower_.block(j, first, 1, j - first),
                lower_.block(j, j, below, 1), Transposed::right);
    if (!dropped_[j] && !(column[0] > noise)) {
      dropped_[j] = true;
      indefinite_ = indefinite_ || !(column[0] >= -clearly * noise);
    }
    if (dropped_[j]) {
      std::fill_n(column, below, 0.0);
    } else {
      Vector::Map(column, below) /= std::sqrt(column[0]);
    }
  }

  Matrix lower_;
  Mask dropped_;
  bool indefinite_ = false;
};

/// Up to this many columns, converting to single precision costs what its products save.
inline constexpr Index narrowest_single = 8;

/// The precision that sums like this Hessian (its lower triangle) can bear: single if that would
/// move its inverse by less than about 1e-4, apart from the `pinned` columns.
///
/// The condition number is estimated as in LINPACK: solve L y = +-sqrt(diagonal), choosing each
/// sign to make y grow.
inline Digits digits_for(const Matrix& hessian, const Mask& pinned) {
  constexpr double most_condition = 1e3;  // Times single precision's 1e-7.
  constexpr double least_share = 1e-12;   // Of the largest diagonal; squares below it underflow.
  const Index size = hessian.rows();
  if (size <= narrowest_single) return Digits::full;
  const Cholesky factor(hessian, pinned);
  double largest = 0;
  for (Index j = 0; j < size; ++j) largest = std::max(largest, pinned[j] ? 0 : hessian(j, j));
  Vector y = Vector::Zero(size);
  for (Index j = 0; j < size; ++j) {
    if (pinned[j]) continue;
    if (factor.dropped()[j] || !(hessian(j, j) > least_share * largest)) return Digits::full;
    y[j] = (y[j] + std::copysign(std::sqrt(hessian(j, j)), y[j])) / factor.lower()(j, j);
    kernel.add_scaled(-y[j], &factor.lower()(j, j) + 1, &y[j] + 1, size - j - 1);
  }
  return y.squaredNorm() < most_condition * static_cast<double>(size) ? Digits::single
                                                                      : Digits::full;
}

}  // namespace sacpp::detail
