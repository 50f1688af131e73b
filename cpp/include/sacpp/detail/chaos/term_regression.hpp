#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "sacpp/basis/terms.hpp"
#include "sacpp/detail/base/indices.hpp"
#include "sacpp/detail/chaos/columns.hpp"
#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/stats/tails.hpp"

namespace sacpp::detail {

/// Student's 95% interval over the normal one. Errors carry this factor, so that theirs is normal.
inline double student_factor(double dof) {
  return critical_value(0.95, std::max(dof, 1.0)) / critical_value(0.95);
}

/// Weighted least squares on a changing set of terms, through the Gram matrix G = X'X: the terms
/// are orthonormal, so it is well conditioned. X and y hold their values times the weights' roots.
class TermRegression {
 public:
  /// More terms, with values Z, and what they would add.
  struct Candidates {
    Terms terms;
    Matrix columns;  ///< Z.
    Matrix cross;    ///< X'Z.
    Matrix own;      ///< Z'Z.
    Matrix gram;     ///< Z'Z - Z'X G^-1 X'Z: their Gram matrix once X is projected out.
    Vector score;    ///< Z' residual.

    /// Projects one candidate out of the others, as if it had joined the fit.
    void eliminate(Index k) {
      const Vector column = gram.col(k);
      kernel.add_scaled(-score[k] / column[k], column.data(), score.data(), score.size());
      for (Index j = 0; j < column.size(); ++j) {
        kernel.add_scaled(-column[j] / column[k], column.data(), &gram(0, j), column.size());
      }
    }
  };

  /// The weights sum to 1.
  TermRegression(TermValues& values, const Array& y, const Array& weights)
      : values_(values), root_weights_(y.size()), target_(y.size()), columns_(y.size(), 0) {
    for (Index i = 0; i < y.size(); ++i)
      target_[i] = y[i] * (root_weights_[i] = std::sqrt(weights[i]));
    residual_ = target_;
  }

  const Terms& terms() const { return terms_; }
  Index size() const { return length(terms_); }
  const Vector& coefficients() const { return coefficients_; }
  const Array& root_weights() const { return root_weights_; }
  const Array& residual() const { return residual_; }  ///< Times the weights' roots.

  Candidates candidates(Terms terms) const {
    values_.cover(terms);
    Candidates found{std::move(terms), {}, {}, {}, {}, {}};
    found.columns = values_.of(found.terms);
    found.score.resize(found.columns.cols());
    for (Index k = 0; k < found.columns.cols(); ++k) {
      double* column = &found.columns(0, k);
      for (Index i = 0; i < points(); ++i) column[i] *= root_weights_[i];
      found.score[k] = kernel.dot(column, residual_.data(), points());
    }
    found.cross = product(columns_, found.columns, Transposed::left);
    found.gram = found.own = gram_matrix(found.columns);
    if (size() == 0) return found;
    const Matrix explained = gram_matrix(product(inverse_root_, found.cross, Transposed::left));
    kernel.add_scaled(-1, explained.data(), found.gram.data(), explained.size());
    return found;
  }

  /// Takes some of the candidates, each with a ridge penalty if those are given.
  void take(const Candidates& offered, const Indices& chosen,
            const std::vector<double>& penalties = {}) {
    const Index before = size();
    keep_only(first_indices(before), length(chosen));
    for (Index k = before; k < gram_.rows(); ++k) {
      const Index source = chosen[k - before];
      terms_.push_back(offered.terms[source]);
      set_column(columns_, k, &offered.columns(0, source));
      for (Index i = 0; i <= k; ++i) {
        gram_(i, k) = gram_(k, i) =
            i < before ? offered.cross(i, source) : offered.own(chosen[i - before], source);
      }
      if (!penalties.empty()) gram_(k, k) += penalties[k - before];
    }
    solve();
  }

  /// Keeps these terms, given in increasing places.
  void keep(const Indices& kept) {
    keep_only(kept, 0);
    solve();
  }

  /// The same, and takes more after them. Each term of the result gets a new ridge penalty.
  void exchange(const Indices& kept, const Terms& more, const std::vector<double>& penalties) {
    const Index first = length(kept);
    keep_only(kept, length(more));
    values_.cover(more);
    for (const Term& term : more) {
      double* column = &columns_(0, size());
      values_.write(term, Vector::Map(column, points()));
      for (Index i = 0; i < points(); ++i) column[i] *= root_weights_[i];
      terms_.push_back(term);
    }
    const Matrix among = gram_matrix(columns_.rightCols(length(more)));
    const Matrix cross =
        product(columns_.leftCols(first), columns_.rightCols(length(more)), Transposed::left);
    for (Index k = 0; k < length(more); ++k) {
      std::copy_n(cross.data() + k * first, first, &gram_(0, first + k));
      std::copy_n(&among(0, k), among.rows(), &gram_(first, first + k));
      for (Index i = 0; i < first; ++i) gram_(first + k, i) = cross(i, k);
    }
    for (Index k = 0; k < size(); ++k)
      gram_(k, k) = kernel.dot(&columns_(0, k), &columns_(0, k), points()) + penalties[k];
    solve();
  }

  /// A step of iterative refinement, which regains the digits that a poorly conditioned G lost.
  void refine(const std::vector<double>& penalties) {
    Vector rest = product(columns_, residual_, Transposed::left);
    for (Index k = 0; k < length(penalties); ++k) rest[k] -= penalties[k] * coefficients_[k];
    rest = product(inverse_root_, product(inverse_root_, rest, Transposed::left));
    kernel.add_scaled(1, rest.data(), coefficients_.data(), size());
    add_product(-1, columns_, rest, residual_);
  }

  /// W, with W W' = G^-1.
  const Matrix& inverse_root() const { return inverse_root_; }

  /// h_i = x_i' G^-1 x_i.
  Array leverages() const { return row_squares(product(columns_, inverse_root_)); }

  /// G^-1, with the penalties in G.
  Matrix inverse_gram() const { return times_own_transpose(inverse_root_); }

  /// A factor F of the coefficients' mean square error
  ///
  ///   F F' = G^-1 (c^2 sum_i u_i^2 x_i x_i' + X'S S'X) G^-1.
  ///
  /// The first part is the jackknife, or sandwich HC3: u_i = e_i / (1 - h_i) is the residual that
  /// point i would have if it were left out. c widens it for its own noise, as Student does, on
  /// Satterthwaite's degrees of freedom, and for the skewness of the u_i or `least_skewness`.
  /// `more_noise` is the squared relative error of the values' scale, if that was estimated too.
  /// Each column of S, `shifts`, is a bias that the values may share, times the weights' roots.
  Matrix error_factor(const Matrix& shifts, double more_noise, double least_skewness = 0) const {
    constexpr double least_room = 1e-3;  // Of 1 - h_i.
    const Matrix whitened = product(columns_, inverse_root_);
    Vector squares = row_squares(whitened);
    const double parameters = std::accumulate(squares.begin(), squares.end(), 0.0);
    double second = 0, third = 0, fourth = 0;  // Sums of powers of the points' pulls on the mean.
    for (Index i = 0; i < points(); ++i) {
      const double pull = residual_[i] * root_weights_[i];
      second += pull * pull, third += pull * pull * pull, fourth += pull * pull * pull * pull;
      squares[i] = std::pow(residual_[i] / std::max(1 - squares[i], least_room), 2);
    }
    Matrix sums = gram_matrix(whitened, squares.data());
    if (fourth > 0) {
      const auto n = static_cast<double>(points());
      const double spare = std::max(n - static_cast<double>(size()), 1.0);
      const double inverse_dof = std::max(n * fourth / (second * second) - 1, 2.0) / (2 * spare);
      // Normal pulls have a skewness of standard error sqrt(6) / n. The fit at one w rests on
      // 1 / parameters of the points, so it is more skewed: up to 1, where one point decides it.
      const double of_mean = std::abs(third) / std::pow(second, 1.5) - 2 * std::sqrt(6.0) / n;
      const double skewness =
          std::max(std::min(of_mean * std::sqrt(parameters), 1.0), least_skewness);
      sums *=
          std::pow(student_factor(1 / (inverse_dof + 2 * more_noise)) * skew_factor(skewness), 2);
    }
    if (shifts.cols() > 0) {
      const Matrix biases = gram_matrix(product(shifts, whitened, Transposed::left));
      kernel.add_scaled(1, biases.data(), sums.data(), sums.size());
    }
    for (Index k = 0; k < size(); ++k)
      sums(k, k) *= 1 + 10 * Cholesky::gram_tolerance;  // None drops.
    const Cholesky meat(sums);
    Matrix factor = meat.lower();
    for (const Index k : marked(meat.dropped())) factor(k, k) = 0;
    return product(inverse_root_, factor);
  }

 private:
  Index points() const { return target_.size(); }

  /// Drops the other terms, and leaves room for so many more.
  void keep_only(const Indices& kept, Index more) {
    const Index count = length(kept);
    Matrix columns(points(), count + more);
    Matrix gram(count + more, count + more);
    for (Index k = 0; k < count; ++k) {
      for (Index i = 0; i < count; ++i) gram(i, k) = gram_(kept[i], kept[k]);
      set_column(columns, k, &columns_(0, kept[k]));
      if (kept[k] != k) terms_[k] = terms_[kept[k]];
    }
    terms_.resize(count);
    columns_ = std::move(columns);
    gram_ = std::move(gram);
  }

  void solve() {
    const Cholesky factor(gram_);
    Vector right(size());
    for (Index k = 0; k < size(); ++k)
      right[k] = kernel.dot(&columns_(0, k), target_.data(), points());
    coefficients_ = factor.solve(std::move(right));
    inverse_root_ = factor.inverse_root();
    residual_ = target_;
    for (Index k = 0; k < size(); ++k) {
      kernel.add_scaled(-coefficients_[k], &columns_(0, k), residual_.data(), points());
    }
  }

  TermValues& values_;
  Array root_weights_;
  Array target_;
  Terms terms_;
  Matrix columns_;
  Matrix gram_;  ///< With the penalties on its diagonal.
  Matrix inverse_root_;
  Vector coefficients_;
  Array residual_;
};

}  // namespace sacpp::detail
