#pragma once

#include <vector>

#include "sacpp/detail/coreset/coreset.hpp"

namespace sacpp::detail {

/// How much of a row's gradient its expansion at a point a has: none, g(a), or that and
/// Hessian(a) (theta - a).
enum class Expanded : std::uint8_t { nothing, gradient, hessian };

/// Adds weight * r r' for each row to the lower triangle, where r is its gradient at `point` less
/// that of its expansion at `then`.
inline void add_remainders(const Problem& problem, const Block& rows, const double* weights,
                           const ExpansionPoint& point, const ExpansionPoint& then,
                           Expanded expanded, Matrix& sum) {
  Derivatives now;
  problem.objective.differentiate(problem.coordinates, rows, point, now);
  if (expanded == Expanded::nothing) return now.add_outer_products(weights, sum);
  Derivatives before;
  problem.objective.differentiate(problem.coordinates, rows, then, before);
  Vector move = point.theta - then.theta;
  if (expanded == Expanded::gradient) move.setZero();
  Array changes;
  before.project(move, changes);
  before.add_curvature_times(changes, before.gradient);
  if (problem.spec().is_regression()) {
    now.gradient -= before.gradient;
    return now.add_outer_products(weights, sum);
  }
  // A location's direction moves with it.
  Matrix remainders(rows.rows(), move.size());
  for (Index j = 0; j < move.size(); ++j) {
    Array::Map(&remainders(0, j), rows.rows()) = now.gradient * now.directions.col(j) -
                                                 before.gradient * before.directions.col(j) -
                                                 move[j] * before.isotropic;
  }
  add_gram(Design(remainders), weights, sum);
}

/// The covariance that dropping rows adds to the summed gradient at `point`. A thinning errs only
/// by the remainders of its expansions, so this is the sum over the sample of each row's weight
/// variance times r r', with r taken from the expansion point that the row names.
inline Matrix streaming_meat(const Coreset& coreset, const Problem& problem,
                             const ExpansionPoint& point, Expanded expanded) {
  const Reservoir& reservoir = coreset.reservoir();
  const std::vector<ExpansionPoint> points = coreset.points_in(problem.coordinates);
  const auto add_page = [&](GramSum& sum, const Block& page, Index k) {
    if (k == reservoir.page_count()) return;  // These rows are still pending.
    const double* const variances = reservoir.note(k, Reservoir::weight_variance);
    const double* const numbers = reservoir.note(k, Reservoir::expansion_point);
    std::vector<std::vector<int>> picks(points.size());
    for (int i = 0; i < page.rows(); ++i) {
      if (variances[i] > 0) picks[static_cast<std::size_t>(numbers[i])].push_back(i);
    }
    BlockBuffer gathered;
    std::vector<double> weights;
    for (std::size_t number = 0; number < picks.size(); ++number) {
      if (picks[number].empty()) continue;
      weights.clear();
      for (const int i : picks[number]) weights.push_back(variances[i]);
      add_remainders(problem, gathered.gather(page, picks[number]), weights.data(), point,
                     points[number], expanded, sum.lower);
    }
  };
  return problem.source.reduce(GramSum(problem.size()), add_page).whole();
}

/// A group's summed gradient is its sample's and its part of the control variate. That part has no
/// Hessian, so the sums hold the noise of first-order remainders.
inline ClusterMeat group_meat(const Coreset& coreset, const Problem& problem,
                              const ExpansionPoint& point) {
  Matrix sums = CoordinateChange(coreset.coordinates(), problem.coordinates)
                    .gradients(coreset.control().groups());
  Derivatives each;
  problem.source.for_each([&](const Block& block, Index /*number*/) {
    problem.objective.differentiate(problem.coordinates, block, point, each);
    each.add_gradients(block.weights, groups_of(block), sums);
  });
  Index groups = 0;
  for (Index k = 0; k < sums.cols(); ++k)
    groups += Vector::Map(&sums(0, k), sums.rows()).isZero(0) ? 0 : 1;
  return {gram_matrix(Matrix(sums.transpose())), groups,
          streaming_meat(coreset, problem, point, Expanded::gradient)};
}

}  // namespace sacpp::detail
