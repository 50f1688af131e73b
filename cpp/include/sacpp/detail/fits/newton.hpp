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
      const BlockCholesky whole(expansion.hessian + problem.control->hessian, problem.collinear);
      if (!whole.indefinite()) return -whole.solve(expansion.gradient);
    }
    return -BlockCholesky(expansion.hessian, problem.collinear).solve(expansion.gradient);
  }
};

/// Makes local models. Their Hessians only steer, so they are summed in single precision until one
/// proves ill-conditioned.
class LocalModels {
 public:
  explicit LocalModels(const Problem& problem)
      : problem_(problem),
        digits_(!problem.spec().layout && problem.size() > narrowest_single &&
                        problem.source.rows() >= fewest_rows
                    ? Digits::single
                    : Digits::full) {}

  /// Only a smooth loss gets its value and curvature.
  LocalModel at(const ExpansionPoint& point) {
    const auto add = [&](LocalModel& sum, const Block& block, const Derivatives& rows) {
      rows.add_expansions(block.weights, sum.expansion, digits_);
      if (problem_.objective.has_kink()) return;
      Array values(block.rows());
      problem_.objective.spec().loss->values(rows.eta, rows.y, values);
      sum.value += problem_.coordinates.loss_scale() * block.weighted_sum(values.data());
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
  using ModelAt = std::function<LocalModel(const Vector&)>;
  /// Whether this step from a model's point is known to end the search.
  using IsLast = std::function<bool(const LocalModel&, const Vector&)>;

  static Solution run(const Problem& problem, const Vector& start, Precision precision) {
    LocalModels models(problem);
    return run(problem, start, precision, [&](const Vector& theta) { return models.at({theta}); });
  }

  /// The same where the models come from other rows than the problem's.
  static Solution run(const Problem& problem, const Vector& start, Precision precision,
                      const ModelAt& model_at, const IsLast& is_last = {}) {
    constexpr int iterations = 100;        // Separated classes take about 40.
    constexpr double least_share = 1e-18;  // A step from where the loss is flat can be this wild.
    NewtonFit fit(problem, start, precision, model_at, is_last);
    fit.solve(iterations, least_share);
    return {std::move(fit.theta_), fit.converged_, std::move(fit.model_.expansion.hessian)};
  }

 private:
  NewtonFit(const Problem& problem, const Vector& start, Precision precision,
            const ModelAt& model_at, IsLast is_last)
      : problem_(problem),
        precision_(precision),
        model_at_(model_at),
        is_last_(std::move(is_last)),
        theta_(start),
        model_(model_at(start)) {}

  bool find_step() override {
    step_ = model_.newton_step(problem_);
    const double decrement = -step_.dot(model_.expansion.gradient);
    if (!std::isfinite(decrement)) return false;
    // Where the loss falls as an exponential does, each step leaves 1 / e of what there is to gain.
    constexpr double near_1_over_e = 0.07;
    const double left = decrement / std::exchange(last_decrement_, decrement);
    sliding_ = sliding_ || std::abs(left - std::exp(-1.0)) < near_1_over_e;
    // Under separation the steps stay long, while what is left to gain vanishes.
    const bool is_last = is_last_ ? is_last_(model_, step_) : is_short();
    if (!is_last && decrement >= negligible * row_weight()) return true;
    converged_ = !has_stalled();
    theta_ += step_;
    return false;
  }

  bool try_step(double share) override {
    if (share < 1) return move_if_lower(share * step_);
    sliding_ = sliding_ && slide();
    if (sliding_) return true;
    return move_if_lower(step_) || (tame() && move_if_lower(step_));
  }

  /// Takes several steps at once in the entries that lead a slide, as those of a separated level.
  bool slide() {
    constexpr double stride = 4;
    constexpr double least_lead = 0.5;  // A slide moves a predictor by about 1 a step.
    constexpr double leading_share = 0.25;
    const double longest = step_.lpNorm<Eigen::Infinity>();
    Vector stretched = step_;
    for (double& entry : stretched) entry *= std::abs(entry) > leading_share * longest ? stride : 1;
    return longest > least_lead && move_if_lower(stretched);
  }

  /// Where the loss is nearly flat in one entry, its step is wild, and shortening the whole step
  /// would stop the others. Marquardt's damping, in proportion to the gradient, shortens it alone.
  bool tame() {
    constexpr double longest = 4;  // Of the few units over which a smooth loss bends.
    if (!(step_.lpNorm<Eigen::Infinity>() > 2 * longest)) return false;
    LocalModel damped = model_;
    for (Index j = 0; j < step_.size(); ++j) {
      damped.expansion.hessian(j, j) += std::abs(damped.expansion.gradient[j]) / longest;
    }
    step_ = damped.newton_step(problem_);
    return true;
  }

  bool move_if_lower(const Vector& step) {
    constexpr double rounding = 1e-13;  // Of a sum of losses.
    const Vector trial = theta_ + step;
    LocalModel there = model_at_(trial);
    if (!(there.value <= model_.value + rounding * (std::abs(model_.value) + problem_.weight))) {
      return false;
    }
    theta_ = trial;
    model_ = std::move(there);
    return true;
  }

  /// A step's length bounds the change of every linear predictor, and a full Newton step leaves
  /// each entry an error of that times its own change.
  bool is_short() const {
    constexpr double rough_length = 0.25;
    constexpr double streamed_length = 0.02;
    constexpr double full_error = 5e-7;  // One more step squares it.
    const double length = problem_.length_of(step_);
    // An expansion point need only suit the typical row, unless some entry may be sliding.
    constexpr double typical_move = 0.1;
    constexpr double least_slide = 0.4;
    if (precision_ == Precision::rough && step_.lpNorm<Eigen::Infinity>() < least_slide &&
        last_decrement_ < typical_move * typical_move * model_.curvature)
      return true;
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
    const BlockCholesky moments(problem_.penalised(problem_.for_each_predictor(problem_.moments)),
                                problem_.collinear);
    const double squares = moments.solve_lower(gradient).squaredNorm();
    const double curvature = std::max(problem_.weight, model_.curvature);
    return step_.lpNorm<1>() * curvature <
               too_short * std::sqrt(squares * problem_.mean_weight()) &&
           squares > too_steep * row_weight();
  }

  /// The weight of one row, unless the rounding of the sums is larger.
  double row_weight() const {
    return std::max(std::min(1.0, problem_.mean_weight()), negligible * problem_.weight);
  }

  static constexpr double negligible = 1e-11;  // Of a row's loss.

  const Problem& problem_;
  Precision precision_;
  const ModelAt& model_at_;
  IsLast is_last_;
  Vector theta_;
  LocalModel model_;
  Vector step_;
  double last_decrement_ = infinity;
  bool sliding_ = false;
  bool converged_ = false;
};

/// One Newton step, whose Hessian is the regressors' moments. It leaves an error of their condition
/// number times the rounding of the step.
inline Solution solve_normal_equations(const Problem& problem, const Vector& start) {
  struct Gradient {
    Vector sum;
    void merge(const Gradient& other) { sum += other.sum; }
  };
  const auto add = [](Gradient& gradient, const Block& block, const Derivatives& rows) {
    rows.add_gradients(block.weights, gradient.sum);
  };
  LocalModel model;
  model.expansion.gradient =
      problem.reduce({start}, Gradient{Vector::Zero(start.size())}, add).sum +
      problem.other_gradient(start);
  model.expansion.hessian = problem.penalised(problem.moments);
  Vector theta = start + model.newton_step(problem);
  return {std::move(theta), true, std::move(model.expansion.hessian)};
}

}  // namespace sacpp::detail
