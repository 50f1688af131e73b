#pragma once

#include <algorithm>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/detail/data/block.hpp"
#include "sacpp/detail/linalg/block_cholesky.hpp"
#include "sacpp/detail/objective/ridge.hpp"

namespace sacpp::detail {

/// Minimise sum_i w_i rho(y_i - z_i'theta) + linear'theta + theta' ridge theta / 2, where
/// rho(r) = r (level - 1{r < 0}), with the `pinned` entries of theta held where they start.
struct KinkedProgramme {
  Block rows;  ///< The regressors z, and then y. Sparse columns are entries of theta.
  double level;
  Vector linear;
  Ridge ridge;
  Mask pinned;
  double pooled_weight = 0;  ///< That of the rows which were summed into single ones.
  Indices places = {};       ///< The entry of each dense regressor, if some are sparse.
};

/// Mehrotra's predictor-corrector method. With the residual split as u - v and a dual variable a in
/// (0, 1), s = 1 - a, the central path is
///
///   u s = k mu,   v a = (2 - k) mu,   sum_i w_i z_i (s_i - level) + linear + ridge theta = 0,
///
/// and it ends at the minimum as mu falls to 0. The usual k is 1; see `barrier_weight`.
class InteriorPoint {
 public:
  explicit InteriorPoint(const KinkedProgramme& programme)
      : programme_(programme),
        design_(programme.rows.values),
        weights_(programme.rows.row_weights()),
        total_weight_(weights_.sum()),
        k_(barrier_weight()) {
    design_.set_sparse(programme.rows.sparse, programme.places);
  }

  /// Moves theta to the minimum, or returns false.
  bool solve(Vector& theta) {
    constexpr int iterations = 200;      // It usually takes 10 to 30.
    constexpr double final_gap = 1e-13;  // Of a typical residual: rounding.
    constexpr double feasible = 1e-6;    // Of the dual equation's residual at the start.
    // The equations near the end are rightly ill-conditioned.
    constexpr double pivot_noise = 1e-15;
    const double tolerance = final_gap * start_at(theta);
    double infeasibility = 1;
    for (int iteration = 0; iteration < iterations; ++iteration) {
      const double gap = (weights_ * (u_ * s_ + v_ * a_)).sum() / (2 * total_weight_);
      if (!std::isfinite(gap)) break;
      if (gap < tolerance) return infeasibility < feasible;
      q_ = a_ * s_ / (u_ * a_ + v_ * s_);
      over_as_ = (a_ * s_).inverse();
      over_uv_ = (u_ * v_).inverse();
      const BlockCholesky system(normal_matrix(), programme_.pinned, pivot_noise);
      const Vector other_gradient = programme_.linear + programme_.ridge.times(theta);

      aim_u_.setZero(u_.size());
      aim_v_.setZero(u_.size());
      find_direction(system, other_gradient);
      const double mu = gap * centring(predicted_gap() / gap);
      aim_u_ = (k_ * mu + primal_ * dual_ * du_ * da_) * (a_ * over_as_);
      aim_v_ = ((2 - k_) * mu + -primal_ * dual_ * dv_ * da_) * (s_ * over_as_);
      const Vector step = find_direction(system, other_gradient);
      if (!all_finite(step)) break;

      kernel.add_scaled(primal_, step.data(), theta.data(), theta.size());
      kernel.add_scaled(primal_, du_.data(), u_.data(), u_.size());
      kernel.add_scaled(primal_, dv_.data(), v_.data(), u_.size());
      kernel.add_scaled(dual_, da_.data(), a_.data(), u_.size());
      kernel.add_scaled(-dual_, da_.data(), s_.data(), u_.size());
      infeasibility *= 1 - dual_;
    }
    return false;
  }

 private:
  /// Each row pushes the plane away with its side's weight, k or 2 - k. With equal weights the many
  /// rows on one side of an extreme quantile drive the path far past it, and it then crawls back a
  /// row at a time. So their weight is cut until they push only a few times harder than the tail.
  double barrier_weight() const {
    constexpr double most_tails = 8;
    const double level = programme_.level;
    const double tail = std::min(level, 1 - level) * (1 + programme_.pooled_weight / total_weight_);
    const double lesser = std::min(1.0, most_tails * tail);
    return level > 0.5 ? 2 - lesser : lesser;
  }

  /// Puts every row on the central path. Returns the upper quartile of the residuals' sizes, or
  /// their mean if most rows are on the plane. That is mu, unless the tail's residuals are larger.
  double start_at(const Vector& theta) {
    constexpr double on_the_plane = 1e-9;
    constexpr double rounding = 1e-14;  // Of a residual in working units.
    Array residuals;
    design_.times(theta, residuals);
    residuals = programme_.rows.col(programme_.rows.cols() - 1) - residuals;
    const Index count = residuals.size();
    Array sizes = residuals.abs();
    const auto size_at = [&](double share) {
      double* const at =
          sizes.data() +
          std::min(static_cast<Index>(share * static_cast<double>(count)), count - 1);
      std::nth_element(sizes.data(), at, sizes.data() + count);
      return *at;
    };
    const double quartile = size_at(0.75);
    const double mean = sizes.sum() / static_cast<double>(count);
    const double typical = std::max(quartile > on_the_plane * mean ? quartile : mean, rounding);
    const double mu = k_ == 1 ? typical : std::max(typical, size_at(1 - std::min(k_, 2 - k_) / 4));
    for (Array* variable : {&u_, &v_, &a_, &s_}) variable->resize(count);
    for (Index i = 0; i < count; ++i) {
      const double r = residuals[i];
      const double own = (r > 0 ? k_ : 2 - k_) * mu;
      const double other = 2 * mu - own;
      const double offset = std::abs(r) + other - own;
      const double larger = own + (offset + std::sqrt(offset * offset + 4 * own * other)) / 2;
      const double smaller = other * larger / (larger - own);
      u_[i] = r > 0 ? larger : smaller;
      v_[i] = r > 0 ? smaller : larger;
      s_[i] = k_ * mu / u_[i];
      a_[i] = (2 - k_) * mu / v_[i];
    }
    return typical;
  }

  /// Z' diag(w q) Z + ridge.
  Matrix normal_matrix() {
    constexpr Index rows_between_polls = 4160;
    const Index size = programme_.ridge.size();
    work_ = weights_ * q_;
    Matrix gram = Matrix::Zero(size, size);
    programme_.ridge.add_to(gram);
    for (Index first = 0; first < design_.rows(); first += rows_between_polls) {
      poll_interrupt();
      add_gram(design_.part(first, std::min(rows_between_polls, design_.rows() - first)),
               &work_[first], gram);
    }
    return gram;
  }

  /// The Newton direction towards u s = aim_u s and v a = aim_v a, and the longest safe primal and
  /// dual steps along it.
  Vector find_direction(const BlockCholesky& system, const Vector& other_gradient) {
    constexpr double to_boundary = 0.9995;  // Mehrotra's usual fraction of the way.
    da_ = u_ - v_ - aim_u_ + aim_v_;
    work_ = weights_ * (q_ * da_ + programme_.level - s_);
    Vector step = -other_gradient;
    design_.add_transposed_times(work_.data(), step);
    step = system.solve(std::move(step));
    design_.times(step, work_);
    da_ = q_ * (da_ - work_);
    work_ = da_ * over_as_;  // So da / s = work a, and da / a = work s.
    du_ = aim_u_ - u_ + u_ * work_ * a_;
    dv_ = aim_v_ - v_ - v_ * work_ * s_;
    primal_ =
        to_boundary / std::max(to_boundary, -((du_ * v_).min(dv_ * u_) * over_uv_).minCoeff());
    dual_ = to_boundary / std::max(to_boundary, (work_ * a_).max(-work_ * s_).maxCoeff());
    return step;
  }

  double predicted_gap() const {
    return (weights_ *
            ((u_ + primal_ * du_) * (s_ - dual_ * da_) + (v_ + primal_ * dv_) * (a_ + dual_ * da_)))
               .sum() /
           (2 * total_weight_);
  }

  /// Mehrotra's cube of the gap's predicted fall. After a short dual step the aim stays nearer the
  /// centre: cutting the gap faster than the infeasibility would strand the iterate at a boundary.
  double centring(double fall) const {
    constexpr double short_step = 0.3;
    constexpr double least_after_short = 0.2;
    constexpr double least = 1e-3;  // A step never aims at the boundary itself.
    return std::max(fall * fall * fall, dual_ < short_step ? least_after_short : least);
  }

  const KinkedProgramme& programme_;
  Design design_;
  Array weights_;
  double total_weight_;
  double k_;
  Array u_, v_, a_, s_;  ///< s is kept apart from 1 - a for its digits.
  Array du_, dv_, da_;
  Array aim_u_, aim_v_;
  Array q_, over_as_, over_uv_, work_;
  double primal_ = 0;
  double dual_ = 0;
};

}  // namespace sacpp::detail
