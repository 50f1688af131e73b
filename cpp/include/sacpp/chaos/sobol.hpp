#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/detail/chaos/conditional_variance.hpp"

namespace sacpp {

/// A row an input, a column an entry of theta. NaN where theta does not vary.
struct SobolIndices {
  Matrix first;  ///< Var E[theta | w_i] / Var theta.
  Matrix total;  ///< E Var[theta | the other inputs] / Var theta.
};

/// Of independent inputs, with the noise of the coefficients taken out. Of correlated normal ones,
/// by the same definitions: a first-order index may then exceed the total one.
inline SobolIndices sobol(const ChaosExpansion& expansion) {
  const Inputs& inputs = expansion.inputs();
  const Terms& terms = expansion.terms();
  const Matrix& coefficients = expansion.coefficients();
  const Matrix& errors = expansion.coefficient_errors();
  const bool denoised = all_finite(errors) && !inputs.correlated();
  // With w = mean + L z, w_i varies along row i of L, and along column i of L^-1 if the others
  // stay.
  const Matrix along = inputs.factor().transpose();
  const Matrix across = detail::upper_inverse(along).transpose();
  SobolIndices found{Matrix::Zero(inputs.size(), expansion.size()),
                     Matrix::Zero(inputs.size(), expansion.size())};
  for (Index j = 0; j < expansion.size(); ++j) {
    double variance = 0;
    for (Index k = 1; k < coefficients.rows(); ++k) {
      const double part =
          coefficients(k, j) * coefficients(k, j) - (denoised ? errors(k, j) * errors(k, j) : 0);
      variance += part;
      if (terms[k].size() == 1) found.first(terms[k][0].input, j) += part;
      for (const Factor& factor : terms[k]) found.total(factor.input, j) += part;
    }
    for (Index i = 0; i < inputs.size(); ++i) {
      if (inputs.correlated()) {
        found.first(i, j) =
            detail::variance_along(terms, coefficients.col(j), along.col(i).normalized());
        found.total(i, j) =
            detail::variance_across(terms, coefficients.col(j), across.col(i).normalized());
      }
      for (double* index : {&found.first(i, j), &found.total(i, j)}) {
        *index = variance > 0 ? std::clamp(*index / variance, 0.0, 1.0) : undefined;
      }
    }
  }
  return found;
}

}  // namespace sacpp
