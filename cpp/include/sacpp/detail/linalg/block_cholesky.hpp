#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/base/indices.hpp"
#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/linalg/diagonal_run.hpp"

namespace sacpp::detail {

/// A `Cholesky` that takes the matrix's diagonal run D first, so that a factor's levels cost their
/// number and not its cube:
///
///   [D  B']   [D^1/2  0] [D^1/2  U']
///   [B  A ] = [U      L] [0      L'],    U = B D^-1/2,   L L' = A - U U'.
///
/// A leaves out the pinned columns. This is for solving, where it does not matter which of some
/// collinear columns is dropped.
class BlockCholesky {
 public:
  /// As `Cholesky`'s.
  explicit BlockCholesky(const Matrix& matrix, const Mask& pinned = {},
                         double tolerance = Cholesky::gram_tolerance)
      : run_(matrix),
        others_(those(first_indices(matrix.rows()),
                      [&](Index j) { return !run_.holds(j) && !is_set(pinned, j); })),
        size_(matrix.rows()),
        scales_(run_.count),
        coupling_(Index(others_.size()), run_.count),
        rest_(is_plain() ? Cholesky(matrix, {}, tolerance) : eliminate(matrix, pinned, tolerance)) {
  }

  bool indefinite() const { return negative_ || rest_.indefinite(); }

  Vector solve(Vector right) const { return solve_transposed(solve_lower(std::move(right))); }

  /// These two are with the whole factor, and keep each entry in its place.
  Vector solve_lower(Vector right) const {
    auto own = Array::Map(right.data() + run_.first, run_.count);
    own *= scales_;
    Vector others = others_of(right);
    add_product(-1, coupling_, own, others);
    return with_others(std::move(right), rest_.solve_lower(std::move(others)));
  }
  Vector solve_transposed(Vector right) const {
    const Vector others = rest_.solve_transposed(others_of(right));
    auto own = Array::Map(right.data() + run_.first, run_.count);
    add_product(-1, coupling_, others, own, Transposed::left);
    own *= scales_;
    return with_others(std::move(right), others);
  }

  /// With V = B D^-1 and S = L L', it is [D^-1 + V'S^-1 V, -V'S^-1; -S^-1 V, S^-1].
  Matrix inverse() const {
    Matrix among = rest_.inverse();
    if (is_plain()) return among;
    Matrix v = coupling_;
    for (Index j = 0; j < run_.count; ++j) Array::Map(v.col(j).data(), v.rows()) *= scales_[j];
    const Matrix between = product(among, v);
    Matrix whole = Matrix::Zero(size_, size_);
    add_product(1, v, between, whole.block(run_.first, run_.first, run_.count, run_.count),
                Transposed::left);
    for (Index j = 0; j < run_.count; ++j) {
      const Index level = run_.first + j;
      whole(level, level) += scales_[j] * scales_[j];
      for (Index k = 0; k < v.rows(); ++k)
        whole(others_[k], level) = whole(level, others_[k]) = -between(k, j);
    }
    for (Index j = 0; j < v.rows(); ++j) {
      for (Index k = 0; k < v.rows(); ++k) whole(others_[k], others_[j]) = among(k, j);
    }
    return whole;
  }

 private:
  static bool is_set(const Mask& mask, Index j) { return mask.size() > 0 && mask[j]; }
  bool is_plain() const { return Index(others_.size()) == size_; }

  /// Sets D^-1/2 and U, and returns L.
  Cholesky eliminate(const Matrix& matrix, const Mask& pinned, double tolerance) {
    const Index others = coupling_.rows();
    for (Index j = 0; j < run_.count; ++j) {
      const Index level = run_.first + j;
      const double pivot = is_set(pinned, level) ? 0 : matrix(level, level);
      negative_ = negative_ || !(pivot >= 0);
      scales_[j] = pivot > 0 ? 1 / std::sqrt(pivot) : 0;
      for (Index k = 0; k < others; ++k) {
        const auto [column, row] = std::minmax({level, others_[k]});
        coupling_(k, j) = pivot > 0 ? matrix(row, column) * scales_[j] : 0;
      }
    }
    Matrix schur = Matrix::Zero(others, others);

    Vector diagonal(others);
    for (Index j = 0; j < others; ++j) {
      for (Index k = j; k < others; ++k) schur(k, j) = matrix(others_[k], others_[j]);

      diagonal[j] = schur(j, j);
    }
    add_product(-1, coupling_, coupling_, schur, Transposed::right);
    return Cholesky(schur, {}, tolerance, diagonal.data());
  }

  Vector others_of(const Vector& all) const {
    Vector others(coupling_.rows());
    for (Index k = 0; k < others.size(); ++k) others[k] = all[others_[k]];
    return others;
  }
  Vector with_others(Vector all, const Vector& others) const {
    std::fill_n(all.data(), run_.first, 0.0);
    std::fill(all.data() + run_.end(), all.data() + size_, 0.0);
    for (Index k = 0; k < others.size(); ++k) all[others_[k]] = others[k];
    return all;
  }

  DiagonalRun run_;
  Indices others_;  ///< The columns of A.
  Index size_;
  bool negative_ = false;  ///< Whether some entry of D is.
  Array scales_;           ///< D^-1/2, with 0 for each that is dropped.
  Matrix coupling_;        ///< U
  Cholesky rest_;
};

}  // namespace sacpp::detail
