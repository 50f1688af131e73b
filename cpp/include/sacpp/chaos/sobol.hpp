#pragma once

#include <cmath>
#include <map>

#include "sacpp/chaos/expansion.hpp"

namespace sacpp {

/// A row an input, a column an entry of theta. NaN where theta does not vary.
struct SobolIndices {
  Matrix first;  ///< Var E[theta | w_i] / Var theta.
  Matrix total;  ///< E Var[theta | the other inputs] / Var theta.
};

namespace detail {

/// Var E[theta | a'z] for a unit vector a and standard normal z. Given s = a'z, the mean of the
/// term with degrees d, k in all, is sqrt(k! / prod d_i!) prod a_i^d_i B_k(s).
inline double variance_along(const Terms& terms, const VectorView& coefficients, const Vector& a) {
  std::map<int, double> along;
  for (Index k = 1; k < length(terms); ++k) {
    double share = 1;
    int degree = 0;
    for (const Factor& factor : terms[k]) {
      for (int d = 1; d <= factor.degree; ++d)
        share *= a[factor.input] * std::sqrt(++degree / static_cast<double>(d));
    }
    along[degree] += share * coefficients[k];
  }
  double variance = 0;
  for (const auto& entry : along) variance += entry.second * entry.second;
  return variance;
}

/// The mean variance along the unit vector b with the other directions held. It is the alternating
/// sum over k of E[(k-th derivative along b)^2] / k!, and B_d' = sqrt(d) B_{d-1}.
inline double variance_across(const Terms& terms, const VectorView& coefficients, const Vector& b) {
  std::map<Term, double> series;
  for (Index k = 1; k < length(terms); ++k) series[terms[k]] += coefficients[k];
  double variance = 0;
  for (int order = 1; !series.empty(); ++order) {
    std::map<Term, double> derived;
    for (const auto& [term, coefficient] : series) {
      for (const Factor& factor : term) {
        derived[term.shifted(factor.input, -1)] +=
            coefficient * b[factor.input] * std::sqrt(factor.degree / static_cast<double>(order));
      }
    }
    series = std::move(derived);
    for (const auto& entry : series)
      variance += (order % 2 == 1 ? 1 : -1) * entry.second * entry.second;
  }
  return variance;
}

}  // namespace detail

/// Of independent inputs, with the noise of the coefficients taken out. Of correlated normal ones,
/// by the same definitions: a first-order index may then exceed the total one.
inline SobolIndices sobol(const ChaosExpansion& expansion) {
  const Inputs& inputs = expansion.inputs();
  const Terms& terms = expansion.terms();
  const Matrix& coefficients = expansion.coefficients();
  const Matrix noise = expansion.coefficient_errors().cwiseAbs2();
  Matrix energy = coefficients.cwiseAbs2();
  if (all_finite(noise) && !inputs.correlated()) energy -= noise;
  energy.row(0).setZero();
  SobolIndices found{Matrix::Zero(inputs.size(), expansion.size()),
                     Matrix::Zero(inputs.size(), expansion.size())};
  if (inputs.correlated()) {
    const Matrix inverse = inputs.factor().triangularView<Eigen::Lower>().solve(
        Matrix::Identity(inputs.size(), inputs.size()));
    for (Index i = 0; i < inputs.size(); ++i) {
      for (Index j = 0; j < expansion.size(); ++j) {
        found.first(i, j) =
            detail::variance_along(terms, coefficients.col(j), inputs.factor().row(i).normalized());
        found.total(i, j) =
            detail::variance_across(terms, coefficients.col(j), inverse.col(i).normalized());
      }
    }
  } else {
    for (Index k = 1; k < length(terms); ++k) {
      if (terms[k].size() == 1) found.first.row(terms[k][0].input) += energy.row(k);
      for (const Factor& factor : terms[k]) found.total.row(factor.input) += energy.row(k);
    }
  }
  for (Matrix* indices : {&found.first, &found.total}) {
    for (Index j = 0; j < expansion.size(); ++j) {
      const double variance = energy.col(j).sum();
      indices->col(j) = (indices->col(j) / variance).cwiseMax(0).cwiseMin(1);
      if (!(variance > 0)) indices->col(j).setConstant(undefined);
    }
  }
  return found;
}

}  // namespace sacpp
