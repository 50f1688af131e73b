#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/sparse_fit.hpp"

namespace sacpp::detail {

/// Terms in the order of `precedes`, each once.
class TermSet {
 public:
  void add(const Terms& more) {
    for (const Term& term : more) {
      const Index at = place(term);
      if (at == length(terms_) || terms_[at] != term) terms_.insert(terms_.begin() + at, term);
    }
  }

  const Terms& terms() const { return terms_; }
  Index size() const { return length(terms_); }

  Index place(const Term& term) const {
    return std::lower_bound(terms_.begin(), terms_.end(), term, precedes) - terms_.begin();
  }

 private:
  Terms terms_;
};

/// The norm of all the coefficients of a fit for each entry of theta.
inline double coefficient_norm(const std::vector<const SparseFit*>& fits) {
  double squares = 0;
  for (const SparseFit* fit : fits) {
    const Matrix coefficients = fit->coefficients();
    squares += kernel.dot(coefficients.data(), coefficients.data(), coefficients.size());
  }
  return std::sqrt(squares);
}

/// The expansion made of a fit for each entry of theta, on the union of their terms and `fixed`.
/// `weights` are those of the points, for the correlation of the entries' noise.
inline ChaosExpansion assemble(const LearnerSetup& setup, const std::vector<const SparseFit*>& fits,
                               const Terms& fixed, const Array& weights, Vector lack_of_fit) {
  const Index size = length(fits);
  TermSet kept;
  TermSet truncated;
  kept.add(fixed);
  for (const SparseFit* fit : fits) {
    kept.add(fit->terms());
    truncated.add(fit->truncated_terms());
  }
  // With one input, a coefficient's place is its degree.
  if (setup.inputs.size() == 1)
    kept.add(first_terms(setup.inputs, total_degree(kept.terms().back())));
  Matrix coefficients = Matrix::Zero(kept.size(), size);
  Matrix truncation_variances = Matrix::Zero(truncated.size(), size);
  std::vector<Matrix> factors(size);
  Matrix residuals(weights.size(), size);
  for (Index j = 0; j < size; ++j) {
    const SparseFit& fit = *fits[j];
    const Matrix fitted = fit.coefficients();
    const Matrix factor = fit.error_factor();
    factors[j].setZero(kept.size(), factor.cols());
    for (Index k = 0; k < fitted.rows(); ++k) {
      const Index place = kept.place(fit.terms()[k]);
      coefficients(place, j) = fitted(k, 0);
      for (Index i = 0; i < factor.cols(); ++i) factors[j](place, i) = factor(k, i);
    }
    for (Index k = 0; k < length(fit.truncated_terms()); ++k) {
      truncation_variances(truncated.place(fit.truncated_terms()[k]), j) =
          fit.truncation_variances()[k];
    }
    Array own = fit.residuals();
    for (Index i = 0; i < own.size(); ++i) own[i] *= std::sqrt(weights[i]);
    const double norm = std::sqrt(dot(own, own));
    for (Index i = 0; i < own.size(); ++i) residuals(i, j) = norm > 0 ? own[i] / norm : 0;
  }
  if (const Ball* ball = setup.ball())
    ball->project(Eigen::Map<Vector>(coefficients.data(), coefficients.size()));
  return {setup.inputs,
          kept.terms(),
          std::move(coefficients),
          {std::move(factors), gram_matrix(residuals), truncated.terms(),
           std::move(truncation_variances), std::move(lack_of_fit)},
          setup.options.bounds};
}

}  // namespace sacpp::detail
