#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/objective/problem.hpp"
#include "sacpp/detail/solvers/damped_newton.hpp"

namespace sacpp::detail {

/// A problem to second order about a point. The Hessian lacks that of the control variate.
struct LocalModel {
  Quadratic expansion;
  double value = 0;
  double curvature = 0;  ///< The sum of w_i C_i.

  void merge(const LocalModel& other) {
    expansion.merge(other.expansion);
    value += other.value;
    curvature += other.curvature;
  }

  /// The control variate's Hessian is noise of either sign, so it is left out where it spoils
  /// convexity.
  Vector newton_step(const Problem& problem) const {
    if (problem.control) {
      const Cholesky whole(expansion.hessian + problem.control->hessian, problem.collinear);
      if (!whole.indefinite()) return -whole.solve(expansion.gradient);
    }
    return -Cholesky(expansion.hessian, problem.collinear).solve(expansion.gradient);
  }
};

/// Makes local models. Their Hessians only steer, so they are summed in single precision until one
/// proves ill-conditioned.
class LocalModels {
 public:
  explicit LocalModels(const Problem& problem)
      : problem_(problem),
        digits_(problem.size() > narrowest_single && problem.source.rows() >= fewest_rows
                    ? Digits::single
                    : Digits::full) {}

  /// Only a smooth loss gets its value and curvature.
  LocalModel at(const ExpansionPoint& point) {
    const auto add = [&](LocalModel& sum, const Block& block, const Derivatives& rows) {
      rows.add_expansions(block.weights, sum.expansion, digits_);
      if (problem_.objective.has_kink()) return;
      Array values(block.rows());
      problem_.objective.spec().loss->values(rows.eta, rows.y, values);
      sum.value += block.weighted_sum(values.data());
      sum.curvature += rows.total_curvature(block);
    };
    LocalModel model = problem_.reduce(point, LocalModel{Quadratic(point.theta)}, add);
    model.expansion.hessian = problem_.penalised(std::move(model.expansion.hessian));
    if (digits_ == Digits::single &&
        (digits_ = digits_for(model.expansion.hessian, problem_.collinear)) == Digits::full) {
      return at(point);
    }
    model.expansion.gradient += problem_.other_gradient(point.theta);
    model.value += problem_.other_value(point.theta);
    return model;
  }

 private:
  static constexpr Index fewest_rows = 2000;  // For fewer, the test costs what the sums save.

  const Problem& problem_;
  Digits digits_;
};

/// Minimises a smooth loss by Newton's method, with backtracking on its value.
class NewtonFit final : private NewtonSystem {
 public:
  static Solution run(const Problem& problem, const Vector& start, Precision precision) {
    constexpr int iterations = 100;        // Separated classes take about 40.
    constexpr double least_share = 1e-18;  // A step from where the loss is flat can be this wild.
    NewtonFit fit(problem, start, precision);
    fit.solve(iterations, least_share);
    return {std::move(fit.theta_), fit.converged_, std::move(fit.model_.expansion.hessian)};
  }

 private:
  NewtonFit(const Problem& problem, const Vector& start, Precision precision)
      : problem_(problem),
        precision_(precision),
        models_(problem),
        theta_(start),
        model_(models_.at({start})) {}

  bool find_step() override {
    step_ = model_.newton_step(problem_);
    const double decrement = -step_.dot(model_.expansion.gradient);
    if (!std::isfinite(decrement)) return false;
    // Under separation the steps stay long, while what is left to gain vanishes.
    if (!is_short() && decrement >= negligible * row_weight()) return true;
    converged_ = !has_stalled();
    theta_ += step_;
    return false;
  }

  bool try_step(double share) override {
    constexpr double rounding = 1e-13;  // Of a sum of losses.
    const Vector trial = theta_ + share * step_;
    LocalModel there = models_.at({trial});
    if (!(there.value <= model_.value + rounding * (std::abs(model_.value) + problem_.weight))) {
      return false;
    }
    theta_ = trial;
    model_ = std::move(there);
    return true;
  }

  /// Regressors are at most 2, so a step's 1-norm bounds the change of every linear predictor, and
  /// a full Newton step leaves each entry an error of that times its own change.
  bool is_short() const {
    constexpr double rough_length = 0.25;
    constexpr double streamed_length = 0.02;
    constexpr double full_error = 5e-7;  // One more step squares it.
    const double length = step_.lpNorm<1>();
    if (precision_ == Precision::full) return length * step_.lpNorm<Eigen::Infinity>() < full_error;
    return length < (precision_ == Precision::rough ? rough_length : streamed_length);
  }

  /// Far out, the Hessian vanishes and its columns are dropped. The step is then short although the
  /// gradient, measured against the regressors' own moments, is not. A steep loss, such as that of
  /// large counts, rightly has short steps.
  bool has_stalled() const {
    constexpr double too_short = 1e-3;
    constexpr double too_steep = 1e-6;
    const Vector& gradient = model_.expansion.gradient;
    const Cholesky moments(problem_.penalised(problem_.for_each_predictor(problem_.moments)),
                           problem_.collinear);
    const double squares = moments.solve_lower(gradient).squaredNorm();
    const double curvature = std::max(problem_.weight, model_.curvature);
    return step_.lpNorm<1>() * curvature < too_short * std::sqrt(squares) &&
           squares > too_steep * row_weight();
  }

  /// The weight of one row, unless the rounding of the sums is larger.
  double row_weight() const {
    return std::max(std::min(1.0, problem_.mean_weight()), negligible * problem_.weight);
  }

  static constexpr double negligible = 1e-11;  // Of a row's loss.

  const Problem& problem_;
  Precision precision_;
  LocalModels models_;
  Vector theta_;
  LocalModel model_;
  Vector step_;
  bool converged_ = false;
};

/// One Newton step from 0, whose Hessian is the regressors' moments. The normal equations are good
/// enough for an expansion point, which is all that this is used for.
inline Solution solve_normal_equations(const Problem& problem) {
  const Vector zero = Vector::Zero(problem.size());
  const auto add = [](LocalModel& sum, const Block& block, const Derivatives& rows) {
    rows.add_gradients(block.weights, sum.expansion.gradient);
  };
  LocalModel model = problem.reduce({zero}, LocalModel{Quadratic(zero)}, add);
  model.expansion.hessian = problem.penalised(problem.moments);
  return {model.newton_step(problem), true};
}

}  // namespace sacpp::detail
