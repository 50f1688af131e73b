#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/inference/sandwich_sums.hpp"
#include "sacpp/detail/stats/sandwich.hpp"

namespace sacpp::detail {

/// Where many rows lie on a quantile regression's plane, it stays there in another sample as long
/// as their subgradients d, each in (-level, 1 - level), can balance the other rows' `gradient`.
/// The least such d is -z'T^-1 gradient, with T the ties' Gram matrix. A tie is firm if its d is
/// far from both ends. The others keep their d, or the end that it passes, and the firm ones
/// balance the rest, until all that are left are firm. The result is their Gram matrix: the
/// directions in which the plane cannot move.
inline Matrix firm_ties(const Problem& problem, const Block& ties, Vector gradient,
                        const Matrix& model_meat) {
  constexpr double firm_errors = 3;  // Another sample then breaks a tie about once in 700 times.
  constexpr double settled = 0.01;   // A round that loses less of the firm weight is the last.
  constexpr int most_rounds = 12;    // Ties that are still giving way then are not firm.
  const double level = problem.objective.spec().loss->properties().level;
  Design z;
  problem.coordinates.design(ties, z);
  Array firm = ties.row_weights();
  const auto firm_gram = [&] {
    GramSum sum(problem.size());
    add_gram(z, firm.data(), sum.lower);
    return std::move(sum).whole();
  };
  Array balance;
  for (int round = 0; round < most_rounds; ++round) {
    const double before = firm.sum();
    const Matrix inverse = BlockCholesky(firm_gram(), problem.collinear).inverse();
    z.times(product(inverse, gradient), balance);
    const Array variances = z.forms(sandwich(inverse, model_meat)).max(0.0);
    Array released = Array::Zero(ties.rows());
    for (Index i = 0; i < ties.rows(); ++i) {
      const double d = -balance[i];
      if (std::min(d + level, 1 - level - d) > firm_errors * std::sqrt(variances[i])) continue;
      released[i] = std::exchange(firm[i], 0) * std::clamp(d, -level, 1 - level);
    }
    if (firm.sum() >= (1 - settled) * before) return firm_gram();
    z.add_transposed_times(released.data(), gradient);
  }
  return Matrix::Zero(problem.size(), problem.size());
}

}  // namespace sacpp::detail
