#pragma once

#include <cmath>
#include <utility>

#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/linalg/diagonal_run.hpp"

namespace sacpp::detail {

/// A `Cholesky` that takes the matrix's diagonal run D first, so that a factor's levels cost their
/// number and not its cube:
///
///   [D  B']   [D^1/2  0] [D^1/2  U']
///   [B  A ] = [U      L] [0      L'],    U = B D^-1/2,   L L' = A - U U'.
///
/// It is for solving, where it does not matter which of some collinear columns is dropped.
class BlockCholesky {
 public:
  /// As `Cholesky`'s.
  explicit BlockCholesky(const Matrix& matrix, const Mask& pinned = {},
                         double tolerance = Cholesky::gram_tolerance)
      : run_(matrix),
        scales_(run_.count),
        coupling_(matrix.rows() - run_.count, run_.count),
        rest_(run_.count == 0 ? Cholesky(matrix, pinned, tolerance)
                              : eliminate(matrix, pinned, tolerance)) {}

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
    if (run_.count == 0) return among;
    Matrix v = coupling_;
    for (Index j = 0; j < run_.count; ++j) Array::Map(v.col(j).data(), v.rows()) *= scales_[j];
    const Matrix between = product(among, v);
    Matrix whole = Matrix::Zero(v.rows() + v.cols(), v.rows() + v.cols());
    add_product(1, v, between, whole.block(run_.first, run_.first, run_.count, run_.count),
                Transposed::left);
    for (Index j = 0; j < run_.count; ++j) {
      const Index level = run_.first + j;
      whole(level, level) += scales_[j] * scales_[j];
      for (Index k = 0; k < v.rows(); ++k)
        whole(run_.other(k), level) = whole(level, run_.other(k)) = -between(k, j);
    }
    for (Index j = 0; j < v.rows(); ++j) {
      for (Index k = 0; k < v.rows(); ++k) whole(run_.other(k), run_.other(j)) = among(k, j);
    }
    return whole;
  }

 private:
  /// Sets D^-1/2 and U, and returns L.
  Cholesky eliminate(const Matrix& matrix, const Mask& pinned, double tolerance) {
    const auto is_pinned = [&](Index j) { return pinned.size() > 0 && pinned[j]; };
    const Index others = coupling_.rows();
    for (Index j = 0; j < run_.count; ++j) {
      const Index level = run_.first + j;
      const double pivot = is_pinned(level) ? 0 : matrix(level, level);
      negative_ = negative_ || !(pivot >= 0);
      scales_[j] = pivot > 0 ? 1 / std::sqrt(pivot) : 0;
      for (Index k = 0; k < others; ++k) {
        const auto [column, row] = std::minmax({level, run_.other(k)});
        coupling_(k, j) = pivot > 0 ? matrix(row, column) * scales_[j] : 0;
      }
    }
    Matrix schur = Matrix::Zero(others, others);
    Mask held(others);
    Vector diagonal(others);
    for (Index j = 0; j < others; ++j) {
      for (Index k = j; k < others; ++k) schur(k, j) = matrix(run_.other(k), run_.other(j));
      held[j] = is_pinned(run_.other(j));
      diagonal[j] = schur(j, j);
    }
    add_product(-1, coupling_, coupling_, schur, Transposed::right);
    return Cholesky(schur, held, tolerance, diagonal.data());
  }

  Vector others_of(const Vector& all) const {
    Vector others(coupling_.rows());
    for (Index k = 0; k < others.size(); ++k) others[k] = all[run_.other(k)];
    return others;
  }
  Vector with_others(Vector all, const Vector& others) const {
    for (Index k = 0; k < others.size(); ++k) all[run_.other(k)] = others[k];
    return all;
  }

  DiagonalRun run_;
  bool negative_ = false;  ///< Whether some entry of D is.
  Array scales_;           ///< D^-1/2, with 0 for each that is dropped.
  Matrix coupling_;        ///< U
  Cholesky rest_;
};

}  // namespace sacpp::detail
