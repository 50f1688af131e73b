#pragma once

#include <vector>

#include "sacpp/detail/coreset/coreset.hpp"

namespace sacpp::detail {

/// Each row's gradient at `point` less, if it has a control variate, that of its expansion at
/// `then`: r = grad(theta) - grad(a) - Hessian(a) (theta - a). One row of the result is one r.
inline Matrix gradient_remainders(const Problem& problem, const Block& rows,
                                  const ExpansionPoint& point, const ExpansionPoint& then) {
  Matrix remainders = Matrix::Zero(rows.rows(), problem.size());
  Derivatives each;
  problem.objective.differentiate(problem.coordinates, rows, point, each);
  each.add_each_gradient(1, remainders);
  if (!problem.control) return remainders;
  problem.objective.differentiate(problem.coordinates, rows, then, each);
  const Vector move = point.theta - then.theta;
  Array changes;
  each.project(move, changes);
  each.add_curvature_times(changes, each.gradient);
  each.add_each_gradient(-1, remainders);
  for (Index j = 0; each.isotropic.size() > 0 && j < move.size(); ++j) {
    kernel.add_scaled(-move[j], each.isotropic.data(), &remainders(0, j), rows.rows());
  }
  return remainders;
}

/// The covariance that dropping rows adds to the summed gradient at `point`. A thinning errs only
/// by the remainders of its expansions, so this is the sum over the sample of each row's weight
/// variance times r r', with r taken from the expansion point that the row names.
inline Matrix streaming_meat(const Coreset& coreset, const Problem& problem,
                             const ExpansionPoint& point) {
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
    Matrix gathered;
    std::vector<double> weights;
    for (std::size_t number = 0; number < picks.size(); ++number) {
      if (picks[number].empty()) continue;
      weights.clear();
      for (const int i : picks[number]) weights.push_back(variances[i]);
      const Matrix remainders =
          gradient_remainders(problem, page.gather(picks[number], gathered), point, points[number]);
      add_gram(Design(remainders), weights.data(), sum.lower);
    }
  };
  return problem.source.reduce(GramSum(problem.size()), add_page).whole();
}

}  // namespace sacpp::detail
