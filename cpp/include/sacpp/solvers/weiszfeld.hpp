#pragma once

#include <optional>

#include "sacpp/fields/distance.hpp"
#include "sacpp/solvers/newton.hpp"

namespace sacpp {

/// How the rows pull on a candidate for their geometric median.
struct Pull {
  Vector gradient;        ///< Of the rows away from the candidate, and of the tilt.
  double stiffness = 0;   ///< Their sum of weight / distance.
  double coincident = 0;  ///< The weight at the candidate itself.
  double loss = 0;
  double gap = infinity;  ///< The distance to the nearest row.
  Vector nearest;

  static Pull at(const Problem& problem, const Vector& theta) {
    const auto add = [&](Pull& sum, const Block& block, const Design& design,
                         fields::Terms& terms) {
      fields::Distance::locate(design, theta, terms);
      const Array weights = row_weights(block);
      terms.slope *= weights;
      terms.directions.add_transposed_times(terms.slope.data(), sum.gradient);
      sum.stiffness += terms.slope.sum();
      sum.loss += (weights * terms.residual).sum();
      const double least = terms.residual.minCoeff();
      if (least == 0) sum.coincident += (terms.residual == 0).select(weights, 0.0).sum();
      if (least >= sum.gap) return;
      Index row = 0;
      sum.gap = terms.residual.minCoeff(&row);
      sum.nearest = design.row(row);
    };
    Pull pull = problem.reduce(Pull{Vector::Zero(theta.size()), 0, 0, 0, infinity, theta}, add);
    pull.gradient += problem.tilt.gradient(theta);
    pull.loss += problem.tilt.value(theta);
    return pull;
  }

  void merge(const Pull& other) {
    gradient += other.gradient;
    stiffness += other.stiffness;
    coincident += other.coincident;
    loss += other.loss;
    if (other.gap >= gap) return;
    gap = other.gap;
    nearest = other.nearest;
  }

  /// The length of the shortest subgradient: 0 at the median.
  double excess() const { return std::max(0.0, gradient.norm() - coincident); }

  /// Weiszfeld's step, shortened at a data point as Vardi and Zhang do.
  Vector step() const { return -gradient * (excess() / (gradient.norm() * stiffness)); }
};

struct WeiszfeldRun : Solution {
  int iterations = 0;
};

/// Weiszfeld's algorithm, until the mean unit pull is below `tolerance`. Where it crawls, it tries
/// the nearest row, at which it would never arrive, and a Newton step.
inline WeiszfeldRun weiszfeld(const Problem& problem, Vector theta, double tolerance,
                              int max_iterations) {
  Pull pull = Pull::at(problem, theta);
  const auto move_if_better = [&](const Vector& candidate) {
    const Pull there = Pull::at(problem, candidate);
    const double rounding = 1e-14 * std::abs(pull.loss);
    const bool better = there.loss < pull.loss - rounding ||
                        (there.loss <= pull.loss + rounding && there.excess() < pull.excess());
    if (better) {
      theta = candidate;
      pull = there;
    }
    return better;
  };
  const auto accelerate = [&] {
    if (pull.gap > 0 && move_if_better(Vector(pull.nearest))) return;
    Quadratic model = detail::expansion_at(fields::Distance(), problem, {theta});
    model.curvature.diagonal().array() += 1e-6 * pull.stiffness;
    Vector step = detail::newton_step(problem, model);
    const double plain = pull.step().norm();
    for (int cuts = 0; cuts < 12 && step.norm() > plain && !move_if_better(theta + step); ++cuts) {
      step /= 4;
    }
  };
  const auto settled = [&] { return pull.excess() <= tolerance * problem.weight; };
  int iteration = 0;
  for (; iteration < max_iterations && !settled(); ++iteration) {
    const double before = pull.excess();
    const Vector next = theta + pull.step();
    if (!all_finite(next)) break;
    const bool stuck = (next - theta).norm() <= 4 * epsilon * theta.norm();
    theta = next;
    pull = Pull::at(problem, theta);
    if (!settled() && pull.excess() > 0.3 * before) accelerate();
    if (stuck && theta == next) return {{theta, true}, iteration + 1};
  }
  return {{theta, settled()}, iteration};
}

inline Solution minimise(const fields::Distance& /*field*/, const Problem& problem,
                         const std::optional<Vector>& start, Precision precision) {
  const double errors = precision == Precision::anchor ? 0.3 : 1e-3;
  const double tolerance =
      precision == Precision::full ? 1e-11 : errors / std::sqrt(problem.weight);
  const WeiszfeldRun run = weiszfeld(problem, start.value_or(Vector::Zero(problem.size())),
                                     std::min(tolerance, 1e-3), 500);
  return {run.theta, run.converged};
}

}  // namespace sacpp
