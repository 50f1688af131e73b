#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/objective/problem.hpp"

namespace sacpp::detail {

/// One pass at an M-estimate: the sums behind its covariance J^-1 M J^-1.
struct SandwichSums {
  Matrix hessian;  ///< J, the sum of w_i times each row's Hessian.
  Matrix meat;     ///< M, the sum of w_i times each row's gradient times its transpose.
  Vector gradient;
  double curvature = 0;                 ///< The sum of w_i C_i.
  double information = 0;               ///< The sum of w_i times `Derivatives::information`,
  double least_information = infinity;  ///< and the least of a row.

  explicit SandwichSums(Index size = 0)
      : hessian(Matrix::Zero(size, size)), meat(hessian), gradient(Vector::Zero(size)) {}

  static SandwichSums at(const WorkingRows& rows, const ExpansionPoint& point) {
    const auto add = [](SandwichSums& sum, const Block& block, const Derivatives& each) {
      each.add_gradients(block.weights, sum.gradient);
      each.add_hessians(block.weights, sum.hessian);
      each.add_outer_products(block.weights, sum.meat);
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

}  // namespace sacpp::detail
