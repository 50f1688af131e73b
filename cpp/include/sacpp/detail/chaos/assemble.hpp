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

  /// With one input, a coefficient's place is its degree.
  void fill_degrees(const Inputs& inputs) {
    if (inputs.size() == 1) add(first_terms(inputs, total_degree(terms_.back())));
  }

  const Terms& terms() const { return terms_; }
  Index size() const { return length(terms_); }

  Index place(const Term& term) const {
    return std::lower_bound(terms_.begin(), terms_.end(), term, precedes) - terms_.begin();
  }

  /// Adds `rows`, which has one for each of some terms, to their places in `table` from a column
  /// on.
  void scatter(const Terms& terms, const Matrix& rows, Matrix& table, Index column) const {
    for (Index k = 0; k < length(terms); ++k) {
      const Index row = place(terms[k]);
      for (Index i = 0; i < rows.cols(); ++i) table(row, column + i) += rows(k, i);
    }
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
/// `factors` are their `error_factor`s. `weights` are those of the points, for the correlation of
/// the entries' noise.
inline ChaosExpansion assemble(const LearnerSetup& setup, const std::vector<const SparseFit*>& fits,
                               std::vector<Matrix> factors, const Terms& fixed,
                               const Array& weights, Vector lack_of_fit) {
  const Index size = length(fits);
  TermSet kept;
  TermSet truncated;
  kept.add(fixed);
  for (const SparseFit* fit : fits) {
    kept.add(fit->terms());
    truncated.add(fit->truncated_terms());
  }
  kept.fill_degrees(setup.inputs);
  Matrix coefficients = Matrix::Zero(kept.size(), size);
  Matrix truncation_variances = Matrix::Zero(truncated.size(), size);
  Matrix residuals(weights.size(), size);
  for (Index j = 0; j < size; ++j) {
    const SparseFit& fit = *fits[j];
    lack_of_fit[j] += fit.hidden_bias();
    const Matrix factor = factors[j];
    factors[j].setZero(kept.size(), factor.cols());
    kept.scatter(fit.terms(), fit.coefficients(), coefficients, j);
    kept.scatter(fit.terms(), factor, factors[j], 0);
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
