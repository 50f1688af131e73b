#pragma once

#include <map>
#include <utility>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/chaos/setup.hpp"
#include "sacpp/chaos/sparse_fit.hpp"

namespace sacpp {
namespace detail {

using Places = std::map<Term, Index, bool (*)(const Term&, const Term&)>;

inline Terms number(Places& places) {
  Terms terms;
  for (auto& [term, place] : places) {
    place = length(terms);
    terms.push_back(term);
  }
  return terms;
}

}  // namespace detail

/// The expansion made of a fit for each entry of theta, on the union of their terms and `fixed`.
/// `weights` are those of the points, for the correlation of the entries' noise.
inline ChaosExpansion assemble(const LearnerSetup& setup, const std::vector<const SparseFit*>& fits,
                               const Terms& fixed, const Array& weights, Vector unresolved) {
  const Index size = length(fits);
  detail::Places kept(precedes);
  detail::Places doubtful(precedes);
  for (const Term& term : fixed) kept[term];
  for (const SparseFit* fit : fits) {
    for (const Term& term : fit->terms()) kept[term];
    for (const auto& doubt : fit->doubts()) doubtful[doubt.first];
  }
  if (setup.inputs.size() == 1) {  // A coefficient's place is then its degree.
    for (const Term& term : first_terms(setup.inputs, total_degree(kept.rbegin()->first)))
      kept[term];
  }
  Terms terms = detail::number(kept);
  ExpansionErrors errors{{},
                         {},
                         detail::number(doubtful),
                         Matrix::Zero(length(doubtful), size),
                         std::move(unresolved)};
  Matrix coefficients = Matrix::Zero(length(terms), size);
  Matrix residuals(weights.size(), size);
  for (Index j = 0; j < size; ++j) {
    const SparseFit& fit = *fits[j];
    const Vector fitted = fit.coefficients();
    const Matrix factor = fit.error_factor();
    errors.factors.emplace_back(Matrix::Zero(length(terms), factor.cols()));
    for (Index k = 0; k < fitted.size(); ++k) {
      coefficients(kept[fit.terms()[k]], j) = fitted[k];
      errors.factors[j].row(kept[fit.terms()[k]]) = factor.row(k);
    }
    for (const auto& [term, variance] : fit.doubts())
      errors.truncation_variance(doubtful[term], j) = variance;
    residuals.col(j) = fit.residuals() * weights.sqrt();
    residuals.col(j).normalize();
  }
  errors.correlation = residuals.transpose() * residuals;
  if (const auto* ball = std::get_if<Ball>(&setup.options.bounds)) {
    ball->project(Eigen::Map<Vector>(coefficients.data(), coefficients.size()));
  }
  return {setup.inputs, std::move(terms), std::move(coefficients), std::move(errors),
          setup.options.bounds};
}

}  // namespace sacpp
