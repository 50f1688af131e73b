#pragma once

#include <Eigen/Cholesky>
#include <cmath>
#include <utility>

#include "sacpp/basis/terms.hpp"
#include "sacpp/roots/cross_product.hpp"

namespace sacpp {

/// Weighted least squares on a changing set of terms, through the Gram matrix: the terms are
/// orthonormal, so it is well conditioned.
class TermRegression {
 public:
  /// What more terms would add: their Gram matrix and their products with the residual, once the
  /// present terms are projected out.
  struct Offer {
    Terms terms;
    Matrix columns;
    Matrix cross;  ///< With the present columns.
    Matrix own;
    Matrix gram;
    Vector score;
  };

  /// The weights sum to 1.
  TermRegression(TermValues& values, const Array& y, const Array& weights)
      : values_(values),
        root_(weights.sqrt()),
        target_(root_ * y),
        columns_(y.size(), 0),
        residual_(target_) {}

  const Terms& terms() const { return terms_; }
  Index size() const { return length(terms_); }
  const Vector& coefficients() const { return coefficients_; }
  const Array& root_weights() const { return root_; }
  const Vector& residual() const { return residual_; }  ///< Times the root of the weights.

  Offer offer(Terms terms) const {
    values_.cover(terms);
    Offer offer{std::move(terms), {}, {}, {}, {}, {}};
    offer.columns = values_.of(offer.terms);
    offer.columns.array().colwise() *= root_;
    offer.cross = cross_product(columns_, offer.columns);
    offer.own = gram_of(offer.columns);
    offer.gram = offer.own;
    if (size() > 0) {
      const Matrix shadow = factor_.matrixL().solve(offer.cross);
      offer.gram -= gram_of(shadow);
    }
    offer.score = offer.columns.transpose() * residual_;
    return offer;
  }

  /// Takes some of an offer's terms, each with a ridge penalty.
  void take(const Offer& offer, const std::vector<Index>& chosen, const Vector& penalties = {}) {
    const Index before = size();
    const Index total = before + length(chosen);
    columns_.conservativeResize(Eigen::NoChange, total);
    gram_.conservativeResize(total, total);
    for (Index k = before; k < total; ++k) {
      const Index source = chosen[k - before];
      terms_.push_back(offer.terms[source]);
      columns_.col(k) = offer.columns.col(source);
      gram_.col(k).head(before) = offer.cross.col(source);
      for (Index i = before; i <= k; ++i) gram_(i, k) = offer.own(chosen[i - before], source);
      gram_.row(k).head(k) = gram_.col(k).head(k).transpose().eval();
    }
    penalties_.conservativeResizeLike(Vector::Zero(total));
    penalties_.tail(penalties.size()) = penalties;
    solve();
  }

  /// Keeps these terms, given in increasing places.
  void keep(const std::vector<Index>& kept) {
    Matrix gram(length(kept), length(kept));
    for (Index k = 0; k < length(kept); ++k) {
      for (Index i = 0; i < length(kept); ++i) gram(i, k) = gram_(kept[i], kept[k]);
      if (kept[k] == k) continue;
      terms_[k] = terms_[kept[k]];
      columns_.col(k) = columns_.col(kept[k]);
      penalties_[k] = penalties_[kept[k]];
    }
    terms_.resize(kept.size());
    columns_.conservativeResize(Eigen::NoChange, size());
    penalties_.conservativeResize(size());
    gram_ = std::move(gram);
    solve();
  }

  Matrix inverse_gram() const { return factor_.solve(Matrix::Identity(size(), size())); }

  /// F with F F' the sandwich covariance of the coefficients. A residual is scaled up by what the
  /// fit took from it.
  Matrix error_factor() const {
    Matrix whitened = columns_;
    factor_.matrixU().solveInPlace<Eigen::OnTheRight>(whitened);
    const Array room = (1 - whitened.rowwise().squaredNorm().array()).max(1e-3);
    whitened.array().colwise() *= residual_.array() / room.pow(0.75);
    Matrix meat = gram_of(whitened);
    meat.diagonal().array() += 1e-12 * meat.trace() + 1e-300;
    // With few points the errors are themselves noisy, and widen as Student's intervals do.
    const double dof = room.mean() / root_.square().square().sum() / 1.5;
    return (1 + 1.3 / dof) * factor_.matrixU().solve(Matrix(meat.llt().matrixL()));
  }

 private:
  void solve() {
    factor_.compute(gram_ + Matrix(penalties_.asDiagonal()));
    coefficients_ = factor_.solve(Matrix(columns_.transpose() * target_));
    residual_ = target_ - columns_ * coefficients_;
  }

  TermValues& values_;
  Array root_;
  Vector target_;
  Terms terms_;
  Matrix columns_;
  Matrix gram_;
  Vector penalties_;
  Eigen::LLT<Matrix> factor_;
  Vector coefficients_;
  Vector residual_;
};

}  // namespace sacpp
