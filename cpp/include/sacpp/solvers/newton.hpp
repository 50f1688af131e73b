#pragma once

#include <array>
#include <optional>

#include "sacpp/detail/solvers/iterate_average.hpp"
#include "sacpp/fields/least_squares.hpp"
#include "sacpp/fields/logistic.hpp"
#include "sacpp/solvers/problem.hpp"
#include "sacpp/solvers/quasi_newton.hpp"

namespace sacpp {

namespace detail {

/// The rows' summed loss, and its expansion.
struct LocalModel {
  Quadratic expansion;
  double loss = 0;

  void merge(const LocalModel& other) {
    expansion.merge(other.expansion);
    loss += other.loss;
  }
};

template <class Field, class Loss>
LocalModel local_model(const Field& field, const Problem& problem, const fields::Point& point,
                       const Loss& loss) {
  const auto add = [&](LocalModel& sum, const Block& block, const Design& design,
                       fields::Terms& terms) {
    const Array weights = row_weights(block);
    field.expand(design, point, terms);
    sum.expansion.add(terms, weights, problem.digits);
    sum.loss += (weights * loss(terms)).sum();
  };
  const auto sum_rows = [&] {
    LocalModel sum = problem.reduce(LocalModel{Quadratic(point.theta)}, add);
    sum.expansion.curvature.diagonal() += problem.ridge;
    return sum;
  };
  if (problem.size() <= 8 || problem.rows.rows() < 2000) {
    problem.digits = Digits::full;
  }
  LocalModel model = sum_rows();
  if (problem.digits == Digits::single &&
      digits_for(model.expansion.curvature, problem.collinear) == Digits::full) {
    problem.digits = Digits::full;
    model = sum_rows();
  }
  problem.add_tilt_and_ridge(point.theta, model.loss, model.expansion.slope);
  return model;
}

/// The same where the loss is not wanted. The curvature has the penalty's, and not the tilt's.
template <class Field>
Quadratic expansion_at(const Field& field, const Problem& problem, const fields::Point& point) {
  return local_model(field, problem, point, [](const fields::Terms& /*terms*/) { return 0.0; })
      .expansion;
}

/// The tilt's curvature is noise of either sign, so it is left out where it spoils convexity.
inline Vector newton_step(const Problem& problem, const Quadratic& model) {
  const Cholesky tilted(model.curvature + problem.tilt.curvature, problem.collinear);
  if (!tilted.indefinite()) return -tilted.solve(model.slope);
  return -Cholesky(model.curvature, problem.collinear).solve(model.slope);
}

/// Regressors are at most 2, so a step's 1-norm bounds the change of every fitted value, and a full
/// Newton step leaves each entry an error of that times its own change.
inline bool is_short(const Vector& step, Precision precision) {
  const double length = step.lpNorm<1>();
  if (precision == Precision::near) return length * step.lpNorm<Eigen::Infinity>() < 5e-7;
  return length < (precision == Precision::anchor     ? 0.25
                   : precision == Precision::streamed ? 0.02
                                                      : 5e-5);
}

inline Solution damped_newton(const Problem& problem, Vector theta, Precision precision) {
  const fields::Logistic field;
  const auto model_at = [&](const Vector& at) {
    return local_model(field, problem, {at}, fields::Logistic::loss);
  };

  const double row_weight =
      std::max(std::min(1.0, problem.weight / static_cast<double>(problem.rows.rows())),
               1e-11 * problem.weight);
  LocalModel model = model_at(theta);
  for (int iteration = 0; iteration < 100; ++iteration) {
    Vector step = newton_step(problem, model.expansion);
    const double decrement = -step.dot(model.expansion.slope);
    if (!std::isfinite(decrement)) break;
    // Under separation the steps stay long, while what is left to gain vanishes.
    if (is_short(step, precision) || decrement < 1e-11 * row_weight) {
      const double unexplained = Cholesky(problem.penalised(problem.moments), problem.collinear)
                                     .solve(model.expansion.slope)
                                     .dot(model.expansion.slope);
      const bool stalled = step.lpNorm<1>() * problem.weight < 1e-3 * std::sqrt(unexplained);
      return {theta + step, !(stalled && unexplained > 1e-6 * row_weight)};
    }
    const double allowed = model.loss + 1e-13 * (std::abs(model.loss) + problem.weight);
    int cuts = 0;
    for (; cuts < 30 && !((model = model_at(theta + step)).loss <= allowed); ++cuts) step /= 4;
    if (cuts == 30) break;
    theta += step;
  }
  return {theta, false};
}

}  // namespace detail

/// Logistic regression, by Newton's method with backtracking.
inline Solution minimise(const fields::Logistic& /*field*/, const Problem& problem,
                         std::optional<Vector> start, Precision precision) {
  if (!start && problem.size() >= 40) {
    start = QuasiNewton(problem).approach(
        [&](const Vector& step) { return detail::is_short(4 * step, precision); });
  }
  if (start) {
    Solution warm = detail::damped_newton(problem, *start, precision);
    if (warm.converged) return warm;
  }
  return detail::damped_newton(problem, Vector::Zero(problem.size()), precision);
}

/// Least squares by the normal equations: good enough for an anchor, which is all it is used for.
inline Solution minimise(const fields::LeastSquares& /*field*/, const Problem& problem,
                         const std::optional<Vector>& /*start*/, Precision /*precision*/) {
  const auto add = [&](WeightedSum& sum, const Block& block, const Design& design,
                       fields::Terms& terms) {
    terms.slope = design.last_col();
    block.weigh(terms.slope);
    design.add_transposed_times(terms.slope.data(), sum.sum);
  };
  const Vector right = problem.reduce(WeightedSum{0, Vector::Zero(problem.size())}, add).sum;
  return {Cholesky(problem.penalised(problem.moments), problem.collinear).solve(right), true};
}

}  // namespace sacpp
