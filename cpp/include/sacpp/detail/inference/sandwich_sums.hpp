#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/objective/problem.hpp"

namespace sacpp::detail {

/// One pass at an M-estimate: the sums behind its covariance J^-1 M J^-1.
struct SandwichSums {
  Matrix hessian;  ///< J, the sum of w_i times each row's Hessian.
  Matrix meat;     ///< M, the sum of w_i^2 times each row's gradient times its transpose.
  Vector gradient;
  double curvature = 0;                 ///< The sum of w_i C_i.
  double information = 0;               ///< The sum of w_i times `Derivatives::information`,
  double least_information = infinity;  ///< and the least of a row.

  explicit SandwichSums(Index size = 0)
      : hessian(Matrix::Zero(size, size)), meat(hessian), gradient(Vector::Zero(size)) {}

  /// J stays 0 unless it is asked for.
  static SandwichSums at(const WorkingRows& rows, const ExpansionPoint& point,
                         bool with_hessian = true) {
    const auto add = [&](SandwichSums& sum, const Block& block, const Derivatives& each) {
      Array room;
      each.add_gradients(block.weights, sum.gradient);
      if (with_hessian) each.add_hessians(block.weights, sum.hessian);
      each.add_outer_products(variance_weights(block, rows.objective.spec().weight_type, room),
                              sum.meat);
      sum.curvature += each.total_curvature(block);
      Array information;
      each.information(1, information);
      sum.information += block.weighted_sum(information.data());
      const double least = each.predictors == 1 ? information.minCoeff() : each.least_information();
      sum.least_information = std::min(sum.least_information, least);
    };
    SandwichSums sums = rows.reduce(point, SandwichSums(rows.size()), add);
    mirror(sums.hessian);
    mirror(sums.meat);
    return sums;
  }

  void merge(const SandwichSums& other) {
    add_lower(other.hessian, hessian);
    add_lower(other.meat, meat);
    gradient += other.gradient;
    curvature += other.curvature;
    information += other.information;
    least_information = std::min(least_information, other.least_information);
  }
};

/// The weights of a coreset's sample, scaled to stand for a stream of exactly this `weight`.
inline WeightSums weight_sums(const WorkingRows& sample, double weight) {
  const WeightType type = sample.objective.spec().weight_type;
  WeightSums sums;
  sample.source.for_each(
      [&](const Block& block, Index /*number*/) { sums.merge(WeightSums::of(block, type)); });
  const double ratio = sums.total / weight;
  sums = {sums.rows / ratio, weight, sums.squares * ratio, sums.cubes * ratio * ratio,
          sums.fourths * ratio * ratio * ratio};
  return sums.read_as(type, weight);
}

/// M if the model is right: sum w_i^2 v_i z_i z_i', where v is the variance of the loss's slope.
/// That is level (1 - level) at a kink, and otherwise the curvature. `unweighted` is the same sum
/// with w_i for w_i^2, which settles it where the weights are equal.
inline Matrix model_meat(const WorkingRows& rows, const ExpansionPoint& point,
                         const WeightSums& weights, const Matrix& unweighted) {
  if (weights.are_equal()) return weights.typical() * unweighted;
  const Specification& spec = rows.objective.spec();
  const double level = spec.loss->properties().level;
  const auto add = [&](GramSum& sum, const Block& block, Derivatives& each) {
    Array room;
    if (rows.objective.has_kink()) each.curvature.setConstant(level * (1 - level));
    each.add_hessians(variance_weights(block, spec.weight_type, room), sum.lower);
  };
  return rows.reduce(point, GramSum(rows.size()), add).whole();
}

/// What the corrections for few rows start from.
struct SandwichParts {
  const WorkingRows& sample;  ///< A coreset's, in the coordinates of the sums.
  const ExpansionPoint& point;
  WeightSums weights;
  const Matrix& meat;
  Matrix model_meat;
};

}  // namespace sacpp::detail
