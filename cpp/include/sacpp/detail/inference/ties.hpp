#pragma once

#include <cmath>

#include "sacpp/detail/inference/sandwich_sums.hpp"

namespace sacpp::detail {

/// Where many rows lie on a quantile regression's plane, it stays there in another sample as long
/// as their subgradients d, each in (-level, 1 - level), can balance the other rows' `gradient`.
/// The least such d is -z'T^-1 gradient, with T the ties' Gram matrix. A tie is firm if its d is
/// far from both ends, and the result is the Gram matrix of the firm ties: the directions in which
/// the plane cannot move. It is 0 if loose ties share those directions.
inline Matrix firm_ties(const Problem& problem, const Block& ties, const Vector& gradient,
                        const Matrix& model_meat) {
  constexpr double firm_errors = 3;      // Another sample then breaks it about once in 700 times.
  constexpr double outside_span = 1e-6;  // Of a row, in working units.
  constexpr double loose_share = 0.05;   // So few cannot pull the plane off the firm ones.
  const double level = problem.objective.spec().loss->properties().level;
  const Index size = problem.size();
  Design design;
  Matrix columns;
  problem.coordinates.design(ties, design);
  design.write(columns);
  const auto z = columns.leftCols(size);
  const auto row_products = [&](const Matrix& a, const Matrix& b) {
    Array sums = Array::Zero(ties.rows());
    for (Index j = 0; j < size; ++j) {
      sums += Array::Map(&a(0, j), ties.rows()) * Array::Map(&b(0, j), ties.rows());
    }
    return sums;
  };
  const Matrix shares = product(z, Cholesky(gram_matrix(z, ties.weights)).inverse());
  const Matrix balance = product(shares, gradient);
  const Array variances = row_products(shares, product(shares, model_meat));
  Array firm = ties.row_weights();
  for (Index i = 0; i < ties.rows(); ++i) {
    const double margin = std::min(level - balance(i, 0), 1 - level + balance(i, 0));
    if (!(margin > firm_errors * std::sqrt(variances[i]))) firm[i] = 0;
  }
  Matrix gram = gram_matrix(z, firm.data());
  Matrix beyond = z;
  add_product(-1, product(z, Cholesky(gram).inverse()), gram, beyond);
  const Array distances = row_products(beyond, beyond).sqrt();
  double loose = 0;
  for (Index i = 0; i < ties.rows(); ++i) {
    if (firm[i] == 0 && distances[i] < outside_span) loose += ties.weight(i);
  }
  if (loose > loose_share * firm.sum()) gram.setZero();
  return gram;
}

}  // namespace sacpp::detail
