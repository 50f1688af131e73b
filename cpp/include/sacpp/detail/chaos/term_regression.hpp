#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/basis/terms.hpp"
#include "sacpp/detail/base/indices.hpp"
#include "sacpp/detail/chaos/columns.hpp"
#include "sacpp/detail/linalg/cholesky.hpp"

namespace sacpp::detail {

/// A normal interval is widened to Student's at 95% by about 1 + this / dof.
inline constexpr double student_widening = 1.3;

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

  /// G^-1, with the penalties in G.
  Matrix inverse_gram() const { return times_own_transpose(inverse_root_); }

  /// A factor F of the coefficients' sandwich F F' = G^-1 (sum_i u_i^2 x_i x_i') G^-1. The residual
  /// e_i of a point of leverage h_i counts as u_i = e_i / (1 - h_i)^(3/4). An expansion
  /// keeps F and not the covariance, so this factors the meat where `sandwich` multiplies it out.
  Matrix error_factor() const {
    // Empirical: the power is halfway between the sandwiches HC2 and HC3, and the errors' degrees
    // of freedom are two thirds of Kish's effective number of points. With few points a term,
    // more of either widens the intervals, and less lets them cover too seldom.
    constexpr double leverage_power = 0.75;
    constexpr double points_a_dof = 1.5;
    constexpr double least_room = 1e-3;  // Of 1 - h_i.
    const Matrix whitened = product(columns_, inverse_root_);
    Array squares(points());
    kernel.squared_norms(Design(whitened).left(size()), squares.data());
    double mean_room = 0;
    double squared_weights = 0;
    for (Index i = 0; i < points(); ++i) {
      const double room = std::max(1 - squares[i], least_room);
      squares[i] = residual_[i] * residual_[i] / std::pow(room, 2 * leverage_power);
      mean_room += room / static_cast<double>(points());
      squared_weights += std::pow(root_weights_[i], 4);
    }
    Matrix sums = gram_matrix(whitened, squares.data());
    for (Index k = 0; k < size(); ++k)
      sums(k, k) *= 1 + 10 * Cholesky::gram_tolerance;  // None drops.
    const Cholesky meat(sums);
    Matrix factor = meat.lower();
    for (const Index k : marked(meat.dropped())) factor(k, k) = 0;
    factor = product(inverse_root_, factor);
    factor *= 1 + student_widening * points_a_dof * squared_weights / mean_room;
    return factor;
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
  Matrix gram_;          ///< With the penalties on its diagonal.
  Matrix inverse_root_;  ///< W, with W W' = G^-1.
  Vector coefficients_;
  Array residual_;
};

}  // namespace sacpp::detail
