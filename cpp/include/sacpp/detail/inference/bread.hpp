#pragma once

#include <cmath>
#include <vector>

#include "sacpp/detail/inference/sandwich_sums.hpp"
#include "sacpp/detail/stats/sandwich.hpp"

namespace sacpp::detail {

/// What an objective makes of its sums.
struct Bread {
  Matrix inverse;                ///< Of J, with the penalty's Hessian.
  std::vector<Index> separated;  ///< The raw entries that the rows leave unbounded.
};

/// The raw entries that move along a direction in which `gram` is flat.
inline std::vector<Index> unbounded_entries(const Problem& problem, const Matrix& gram,
                                            const Cholesky& factor) {
  constexpr double rounding = 1e-6;  // The root of a Gram matrix's tolerance.
  const Index width = problem.moments.rows();
  const CoordinateChange raw = to_raw(problem.coordinates);
  Mask unbounded = Mask::Constant(problem.size(), false);
  for (const Index k : marked(factor.dropped())) {
    if (problem.collinear[k]) continue;
    poll_interrupt();
    Vector flat = -factor.solve(gram.col(k));
    flat[k] = 1;
    Array effects(flat.size());
    for (Index j = 0; j < flat.size(); ++j) {
      effects[j] = std::abs(flat[j]) * std::sqrt(problem.moments(j % width, j % width));
    }
    const double least = rounding * effects.maxCoeff();
    for (Index j = 0; j < flat.size(); ++j) flat[j] = effects[j] > least ? flat[j] : 0;
    const Matrix moves = raw.uncentred(flat);
    for (Index j = 0; j < flat.size(); ++j) {
      unbounded[j] = unbounded[j] || std::abs(moves(j, 0)) > rounding * std::abs(flat[j]);
    }
  }
  return marked(unbounded);
}

/// Rows that are fitted with certainty carry no information. Where the others leave a direction
/// free, the loss falls for ever along it: the rows are separated.
inline Bread smooth_bread(const Problem& problem, const SandwichSums& sums) {
  // Newton's method takes separated rows far below this, and a finite fit leaves some row above it
  // in every direction. It is lower where the rows as a whole tell less, as with a rare class.
  constexpr double certain_share = 1e-5;
  constexpr double full_information = 0.25;  // The curvature of a label that is an even bet.
  // Rows that are all separated tell nothing, and must still pass below it.
  constexpr double lowest = 1e-3;
  const double certain =
      certain_share * std::clamp(sums.information / problem.weight / full_information, lowest, 1.0);
  const Matrix hessian = problem.penalised(sums.hessian);
  if (sums.least_information > certain) {
    return {BlockCholesky(hessian, problem.collinear).inverse(), {}};
  }
  const auto add = [&](GramSum& sum, const Block& block, Derivatives& rows) {
    if (problem.spec().loss->properties().log_degree) rows.inform_by_positive_rows();
    rows.flatten_uninformed(certain);
    rows.add_hessians(block.weights, sum.lower);
  };
  const Matrix informative =
      problem.penalised(problem.reduce(sums.point, GramSum(problem.size()), add).whole());
  const Cholesky factor(informative, problem.collinear);
  return {BlockCholesky(hessian, factor.dropped()).inverse(),
          unbounded_entries(problem, informative, factor)};
}

/// If every row lies on the plane there is no density, and no error either. A `classical` model has
/// the same density at every row.
inline Bread kinked_bread(const Problem& problem, const SandwichSums& sums, bool classical) {
  // It keeps a direction that no row near the plane informs from passing for a known one.
  constexpr double least_density = 1e-6;
  if (sums.point.bandwidth == 0) return {Matrix::Zero(problem.size(), problem.size()), {}};
  const double density = sums.curvature / problem.weight;
  const double level = problem.spec().loss->properties().level;
  Matrix hessian = classical ? density / (level * (1 - level)) * sums.expected
                             : least_density * density * problem.moments;
  if (!classical) add_lower(sums.hessian, hessian);
  return {BlockCholesky(problem.penalised(hessian), problem.collinear).inverse(), {}};
}

/// When one direction holds nearly all the spread, the curvature along it is a density, which needs
/// the point's smoothing. Across it, smoothing would hide how few rows decide the median.
inline Bread distance_bread(const Problem& problem, const SandwichSums& sums) {
  constexpr double nearly_all = 0.9;
  constexpr int power_iterations = 30;  // Each gains a factor of 9 where the answer matters.
  const Index size = problem.size();
  double trace = 0;
  Matrix main = sums.meat.leftCols(1);
  for (Index j = 0; j < size; ++j) {
    trace += sums.meat(j, j);
    main(j, 0) += std::sqrt(sums.meat(j, j));
  }
  const auto along = [&](const Matrix& matrix) {
    return kernel.dot(main.data(), product(matrix, main).data(), size);
  };
  for (int step = 0; step < power_iterations; ++step) {
    main = product(sums.meat, main);
    main /= std::sqrt(kernel.dot(main.data(), main.data(), size));
  }
  if (!(along(sums.meat) > nearly_all * trace)) {
    return {Cholesky(sums.hessian).inverse(), {}};
  }
  Matrix across = Matrix::Identity(size, size);
  add_product(-1, main, main, across, Transposed::right);
  Matrix hessian = sandwich(
      across, SandwichSums::at(problem, {sums.point.theta}, SandwichSums::of_hessian).hessian);
  add_product(along(sums.hessian), main, main, hessian, Transposed::right);
  return {Cholesky(hessian).inverse(), {}};
}

inline Bread bread_of(const Problem& problem, const SandwichSums& sums, bool classical) {
  const Objective::Kind kind = problem.objective.kind();
  if (kind == Objective::Kind::distance) return distance_bread(problem, sums);
  if (kind == Objective::Kind::piecewise_linear) {
    return kinked_bread(problem, sums, classical);
  }
  return smooth_bread(problem, sums);
}

}  // namespace sacpp::detail
