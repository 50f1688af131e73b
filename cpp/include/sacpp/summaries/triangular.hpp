#pragma once

#include <cmath>

#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/linalg/householder.hpp"
#include "sacpp/solvers/coordinates.hpp"

namespace sacpp {

/// The least-squares fit of a `Triangular` summary, in its coordinates.
struct LeastSquaresFit {
  Coordinates coordinates;
  Vector theta;
  Matrix root;    ///< W, with W W' the inverse of the penalised Gram matrix.
  Matrix factor;  ///< R, if there is a penalty; otherwise R W is the identity.
  Mask collinear;
  double residual_norm = 0;

  /// W (R W)', which maps independent errors of unit size to changes of theta.
  Matrix influence() const {
    if (factor.size() == 0) return root;
    const Matrix whitened = factor * root;
    return root * whitened.transpose();
  }
};

/// The triangular factor R of a stream's design [1 X y], with the accuracy of a batch QR.
///
/// A Gram update is some three times faster than a QR update but squares the condition number. So
/// blocks go to a Gram matrix only while it stays within a budget set by how well conditioned R is,
/// and by Householder reflections otherwise.
class Triangular {
 public:
  struct Digest {
    Design design;
    Matrix gram;
    bool has_gram = false;
  };

  Triangular() = default;

  Triangular(Index columns, bool intercept)
      : intercept_(intercept),
        factor_(Matrix::Zero(columns + lead(), columns + lead())),
        gram_(factor_) {}

  double weight() const { return weight_; }
  Index footprint() const { return 2 * factor_.size(); }

  void digest(const Block& block, Digest& out) const {
    out.has_gram = budget_.size() > 0;
    if (!out.has_gram) return;
    frame_.view(block, intercept_, out.design);
    clear_lower(out.gram, size());
    add_gram(out.design, block.weights, out.gram);
  }

  /// Returns whether digests made before this call are now stale.
  bool absorb(const Block& block, Digest& digest) {
    const double weight = block.total_weight();
    const bool had_budget = budget_.size() > 0;
    if (digest.has_gram && !affords(digest.gram)) settle();
    if (digest.has_gram && affords(digest.gram)) {
      add_lower(digest.gram, gram_);
      weight_ += weight;
      return false;
    }
    if (weight_ == 0) frame_ = Frame(block, intercept_);
    Matrix rows = standardised(block);
    const bool outside = !Frame::holds(rows.colwise().squaredNorm(), 1);
    if (outside) {
      move_to(frame_.widened(block));
      rows = standardised(block);
    }
    if (block.weights != nullptr) {
      rows.array().colwise() *= Array::Map(block.weights, block.rows()).sqrt();
    }
    absorb_rows(factor_, rows);
    weight_ += weight;
    if (had_budget || weight_ > 1.25 * settled_weight_) settle();
    return outside || had_budget != (budget_.size() > 0);
  }

  void merge(Triangular other) {
    if (other.weight_ == 0) return;
    if (weight_ == 0) frame_ = other.frame_;
    move_to(frame_.widened(other.frame_));
    other.move_to(frame_);
    absorb_rows(factor_, other.factor_);
    weight_ += other.weight_;
    settle();
  }

  /// Needs some rows.
  LeastSquaresFit fit(double penalty) && {
    fold();
    const Index count = size() - 1;
    LeastSquaresFit result;
    result.coordinates = Coordinates(frame_, Response::real, intercept_);
    Matrix factor = factor_;
    if (penalty > 0) {
      Matrix ridge = Matrix::Zero(count, size());
      ridge.diagonal() = result.coordinates.ridge(penalty, 2).cwiseSqrt();
      absorb_rows(factor, ridge);
    }
    result.collinear = drop_collinear(factor);
    result.root = upper_inverse(factor.topLeftCorner(count, count));
    result.root.array().rowwise() *= (!result.collinear).cast<double>().transpose();
    Matrix theta = factor.topRightCorner(count, 1);
    factor.topLeftCorner(count, count).triangularView<Eigen::Upper>().solveInPlace(theta);
    result.theta = theta;
    if (penalty > 0) result.factor = factor_.leftCols(count);
    result.residual_norm = penalty > 0
                               ? (factor_.col(count) - factor_.leftCols(count) * theta).norm()
                               : std::abs(factor(count, count));
    return result;
  }

  bool is_for(Index columns, bool intercept) const {
    return intercept == intercept_ && size() == columns + lead();
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("intercept", intercept_)("factor", factor_)("gram", gram_)("budget", budget_)(
        "frame", frame_)("weight", weight_)("settled_weight", settled_weight_);
    archive.expect(factor_.cols() == size() && gram_.rows() == size() && gram_.cols() == size());
    archive.expect(budget_.size() == 0 || (budget_.size() == size() && weight_ > 0));
    archive.expect(weight_ == 0 || (weight_ > 0 && frame_.columns() + lead() == size()));
  }

 private:
  Index lead() const { return intercept_ ? 1 : 0; }
  Index size() const { return factor_.rows(); }

  Matrix standardised(const Block& block) const {
    Design design;
    Matrix rows;
    frame_.view(block, intercept_, design);
    design.write(rows);
    return rows;
  }

  bool affords(const Matrix& more) const {
    return budget_.size() > 0 && ((gram_.diagonal() + more.diagonal()).array() <= budget_).all();
  }

  void fold() {
    if (gram_.diagonal().isZero(0)) return;
    add_gram(Design(factor_), nullptr, gram_);
    const Cholesky whole(gram_);
    factor_ = whole.lower().transpose();
    for (const Index j : marked(whole.dropped())) factor_(j, j) = 0;
    gram_.setZero();
  }

  /// Folds the Gram matrix into R, and sets the next one's budget. Its rounding is then at most
  /// 1e5 epsilon of the least eigenvalue of the scaled R'R, which is above 1 / inflation.
  void settle() {
    fold();
    const Array squares = factor_.colwise().squaredNorm().transpose();
    Matrix upper = factor_;
    upper.diagonal() = (squares == 0).select(1.0, upper.diagonal());
    // The pivots alone often show that there is no budget, which spares the inverse.
    double inflation = (squares / upper.diagonal().array().square()).sum();
    if (inflation < 2e5) {
      inflation = (upper_inverse(upper).rowwise().squaredNorm().array() * squares).sum();
    }
    const double growth = 1e5 / std::max(inflation, 1.0);
    budget_ = growth > 0.5 && std::isfinite(inflation) ? Array(growth * squares) : Array();
    settled_weight_ = weight_;
  }

  void move_to(const Frame& frame) {
    fold();
    const Coordinates design(frame, Response::real, intercept_);
    factor_ = design.carry_regressors(factor_.transpose(), frame_.change_to(frame)).transpose();
    frame_ = frame;
    budget_.resize(0);
    settled_weight_ = 0;
  }

  /// Takes out each column that earlier ones explain to within the rounding of the raw values.
  Mask drop_collinear(Matrix& factor) const {
    const Index count = size() - 1;
    Array noise = 1e3 * epsilon * factor.colwise().norm().transpose();
    const Array offsets = (frame_.centre() * frame_.scale()).abs() * std::sqrt(weight_);
    const auto spread = factor_.colwise().norm().transpose().tail(offsets.size()).array();
    noise.tail(offsets.size()) += (spread > 0).select(2 * epsilon * offsets, 0.0);
    Mask collinear = Mask::Constant(count, false);
    for (Index j = 0; j < count; ++j) {
      const double most = 1e-3 * factor.col(j).norm();
      if (std::abs(factor(j, j)) > 2 * most) continue;
      Vector mix = factor.col(j).head(j);
      for (Index k = j - 1; k >= 0; --k) {
        mix[k] /= factor(k, k);
        mix.head(k) -= mix[k] * factor.col(k).head(k);
      }
      // Raw values that differ at all are distinct, however few digits of theirs differ.
      const double own = j < lead() ? 0 : std::min(noise[j], most);
      const double mixed = (mix.array().abs() * noise.head(j)).sum();
      collinear[j] = !(std::abs(factor(j, j)) > own + std::min(mixed, most));
      if (!collinear[j]) continue;
      factor.col(j).setZero();
      Matrix rest = factor.row(j);
      factor.row(j).setZero();
      absorb_rows(factor, rest);
      factor(j, j) = 1;
    }
    return collinear;
  }

  bool intercept_ = true;
  Matrix factor_;
  Matrix gram_;   ///< The lower triangle, of the rows not yet in the factor.
  Array budget_;  ///< The most that its diagonal may reach; empty while R is ill-conditioned.
  Frame frame_;
  double weight_ = 0;
  double settled_weight_ = 0;
};

}  // namespace sacpp
