#pragma once

#include <algorithm>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/detail/data/block.hpp"
#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/objective/ridge.hpp"

namespace sacpp::detail {

/// Minimise sum_i w_i rho(y_i - z_i'theta) + linear'theta + theta' ridge theta / 2, where
/// rho(r) = r (level - 1{r < 0}), with the `pinned` entries of theta held where they start.
struct KinkedProgramme {
  Block rows;  ///< The regressors z, and then y.
  double level;
  Vector linear;
  Ridge ridge;
  Mask pinned;
};

/// Mehrotra's predictor-corrector method. With the residual split as u - v and a dual variable a in
/// (0, 1), s = 1 - a, the central path is
///
///   u s = v a = mu,    sum_i w_i z_i (s_i - level) + linear + ridge theta = 0,
///
/// and it ends at the minimum as mu falls to 0.
class InteriorPoint {
 public:
  explicit InteriorPoint(const KinkedProgramme& programme)
      : programme_(programme),
        design_(programme.rows.values),
        weights_(programme.rows.row_weights()),
        total_weight_(weights_.sum()) {}

  /// Moves theta to the minimum, or returns false.
  bool solve(Vector& theta) {
    constexpr int iterations = 200;      // It usually takes 10 to 30.
    constexpr double final_gap = 1e-13;  // Of a typical residual: rounding.
    constexpr double feasible = 1e-6;    // Of the dual equation's residual at the start.
    constexpr double pivot_noise =
        1e-15;  // The equations near the end are rightly ill-conditioned.
    const double tolerance = final_gap * start_at(theta);
    double infeasibility = 1;
    for (int iteration = 0; iteration < iterations; ++iteration) {
      const double gap = (weights_ * (u_ * s_ + v_ * a_)).sum() / (2 * total_weight_);
      if (!std::isfinite(gap)) break;
      if (gap < tolerance) return infeasibility < feasible;
      q_ = a_ * s_ / (u_ * a_ + v_ * s_);
      over_as_ = (a_ * s_).inverse();
      over_uv_ = (u_ * v_).inverse();
      const Cholesky system(normal_matrix(), programme_.pinned, pivot_noise);
      const Vector other_gradient = programme_.linear + programme_.ridge.times(theta);

      aim_u_.setZero(u_.size());
      aim_v_.setZero(u_.size());
      find_direction(system, other_gradient);
      const double mu = gap * centring(predicted_gap() / gap);
      aim_u_ = (mu + primal_ * dual_ * du_ * da_) * (a_ * over_as_);
      aim_v_ = (mu + -primal_ * dual_ * dv_ * da_) * (s_ * over_as_);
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
  /// Puts every row on the central path, with mu the upper quartile of the residuals' sizes, or
  /// their mean if most rows are on the plane. Returns mu.
  double start_at(const Vector& theta) {
    constexpr double on_the_plane = 1e-9;
    constexpr double rounding = 1e-14;  // Of a residual in working units.
    Array residuals;
    design_.times(theta, residuals);
    residuals = programme_.rows.col(theta.size()) - residuals;
    const Index count = residuals.size();
    Array sizes = residuals.abs();
    double* const quartile = sizes.data() + count * 3 / 4;
    std::nth_element(sizes.data(), quartile, sizes.data() + count);
    const double mean = sizes.sum() / static_cast<double>(count);
    const double mu = std::max(*quartile > on_the_plane * mean ? *quartile : mean, rounding);
    for (Array* variable : {&u_, &v_, &a_, &s_}) variable->resize(count);
    for (Index i = 0; i < count; ++i) {
      const double r = residuals[i];
      const double larger = mu + (std::abs(r) + std::sqrt(r * r + 4 * mu * mu)) / 2;
      const double smaller = mu * larger / (larger - mu);
      u_[i] = r > 0 ? larger : smaller;
      v_[i] = r > 0 ? smaller : larger;
      s_[i] = mu / u_[i];
      a_[i] = mu / v_[i];
    }
    return mu;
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
  Vector find_direction(const Cholesky& system, const Vector& other_gradient) {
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
    return std::max(fall * fall * fall, dual_ < short_step ? 0.2 : 1e-3);
  }

  const KinkedProgramme& programme_;
  Design design_;
  Array weights_;
  double total_weight_;
  Array u_, v_, a_, s_;  ///< s is kept apart from 1 - a for its digits.
  Array du_, dv_, da_;
  Array aim_u_, aim_v_;
  Array q_, over_as_, over_uv_, work_;
  double primal_ = 0;
  double dual_ = 0;
};

}  // namespace sacpp::detail
