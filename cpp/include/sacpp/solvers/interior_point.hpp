#pragma once

#include <algorithm>

#include "sacpp/solvers/problem.hpp"

namespace sacpp {

/// Minimises sum w pinball(y - z'theta) + linear'theta + theta' diag(ridge) theta / 2 by Mehrotra's
/// primal-dual method. With the residual split as u - v and a dual a in (0, 1), the optimum has
///   u (1 - a) = v a = mu -> 0,   sum w z (1 - level - a) + linear + ridge theta = 0.
class InteriorPoint {
 public:
  /// `design` holds the regressors and then y.
  InteriorPoint(const MatrixView& design, Array weights, double level, const Problem& problem,
                Vector linear)
      : z_(design.leftCols(problem.size())),
        y_(design.rightCols<1>()),
        weights_(std::move(weights)),
        shares_(weights_ / weights_.sum()),
        level_(level),
        problem_(problem),
        linear_(std::move(linear)) {}

  Solution solve(Vector theta) {
    const double tolerance = start_at(theta);
    double infeasibility = 1;
    for (int iteration = 0; iteration < 200; ++iteration) {
      const double gap = (shares_ * (u_ * s_ + v_ * a_)).sum() / 2;
      if (!std::isfinite(gap)) break;
      if (gap < tolerance) return {theta, infeasibility < 1e-6};
      q_ = a_ * s_ / (u_ * a_ + v_ * s_);
      const Cholesky system(normal_matrix(), problem_.collinear, 1e-15);
      const Vector pull = linear_ + problem_.ridge.cwiseProduct(theta);

      aim_u_.setZero(y_.size());
      aim_v_.setZero(y_.size());
      find_direction(system, pull);
      const double reached = (shares_ * ((u_ + primal_ * du_) * (s_ - dual_ * da_) +
                                         (v_ + primal_ * dv_) * (a_ + dual_ * da_)))
                                 .sum() /
                             2;
      // Cutting the gap faster than the infeasibility would strand the iterate near a boundary.
      const double centring = std::max(std::pow(reached / gap, 3), dual_ < 0.3 ? 0.2 : 1e-3);
      aim_u_ = (centring * gap + primal_ * dual_ * du_ * da_) / s_;
      aim_v_ = (centring * gap - primal_ * dual_ * dv_ * da_) / a_;
      const Vector step = find_direction(system, pull);
      if (!all_finite(step)) break;

      theta += primal_ * step;
      u_ += primal_ * du_;
      v_ += primal_ * dv_;
      a_ += dual_ * da_;
      s_ -= dual_ * da_;
      infeasibility *= 1 - dual_;
    }
    return {theta, false};
  }

 private:
  /// Puts every row on the central path, and returns the gap at which to stop.
  double start_at(const Vector& theta) {
    const Array residuals = y_ - z_ * theta;
    Array sizes = residuals.abs();
    const auto middle = sizes.begin() + sizes.size() * 3 / 4;
    std::nth_element(sizes.begin(), middle, sizes.end());
    const double typical = std::max(*middle > 1e-9 * sizes.mean() ? *middle : sizes.mean(), 1e-14);
    const double mu = typical;
    const Array larger = mu + (residuals.abs() + (residuals.square() + 4 * mu * mu).sqrt()) / 2;
    const Array smaller = mu * larger / (larger - mu);
    u_ = (residuals > 0).select(larger, smaller);
    v_ = (residuals > 0).select(smaller, larger);
    s_ = mu / u_;
    a_ = mu / v_;
    return 1e-13 * typical;
  }

  Matrix normal_matrix() {
    work_ = weights_ * q_;
    Matrix gram = problem_.ridge.asDiagonal();
    const Index step = block_rows(z_.cols());
    for (Index first = 0; first < z_.rows(); first += step) {
      poll_interrupt();
      add_gram(Design(z_.middleRows(first, std::min(step, z_.rows() - first))), &work_[first],
               gram);
    }
    return gram;
  }

  /// The Newton direction towards u = aim_u, v = aim_v, and the longest safe steps along it.
  Vector find_direction(const Cholesky& system, const Vector& pull) {
    da_ = u_ - v_ - aim_u_ + aim_v_;
    work_ = weights_ * (q_ * da_ + level_ - s_);
    Vector step = system.solve(z_.transpose() * work_.matrix() - pull);
    work_.matrix().noalias() = z_ * step;
    da_ = q_ * (da_ - work_);
    du_ = aim_u_ - u_ + u_ * da_ / s_;
    dv_ = aim_v_ - v_ - v_ * da_ / a_;
    constexpr double margin = 0.9995;
    primal_ = margin / std::max(margin, -(du_ / u_).min(dv_ / v_).minCoeff());
    dual_ = margin / std::max(margin, (da_ / s_).max(-da_ / a_).maxCoeff());
    return step;
  }

  MatrixView z_;
  VectorView y_;
  Array weights_;
  Array shares_;
  double level_;
  const Problem& problem_;
  Vector linear_;
  Array u_, v_, a_, s_;  ///< s is 1 - a, kept apart for its digits.
  Array du_, dv_, da_, q_, aim_u_, aim_v_, work_;
  double primal_ = 0;
  double dual_ = 0;
};

}  // namespace sacpp
