#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/assemble.hpp"
#include "sacpp/detail/chaos/diagnosis.hpp"
#include "sacpp/detail/chaos/posterior_fit.hpp"

namespace sacpp::detail {

/// One entry of theta, or one principal component of many, from a table of runs.
struct ColumnFit {
  Series series;
  PosteriorFit::Errors errors;
  double loo_error = 0;  ///< A mean square.
  double variance = 0;   ///< Of the values.
  bool noisy = false;
  std::string warning;
  Array residuals = {};

  /// As in `ChaosExpansion`.
  void distrust(const std::string& reason) {
    if (reason.empty()) return;
    warning = reason;
    errors.lack_of_fit = infinity;
  }

  /// Over the inputs' law.
  double squared_error() const { return sum_of(row_squares(errors.factor)) + errors.lack_of_fit; }

  /// Counts a bias of this size in the mean.
  void allow_for_shift(double bias) {
    Matrix& factor = errors.factor;
    factor.conservativeResize(factor.rows(), factor.cols() + 1);
    std::fill_n(&factor(0, factor.cols() - 1), factor.rows(), 0.0);
    factor(0, factor.cols() - 1) = bias;
  }

  /// Adds another function of w, whose errors are taken as independent.
  void add(const ColumnFit& other) {
    TermSet all;
    all.add(series.terms);
    all.add(other.series.terms);
    Matrix coefficients = Matrix::Zero(all.size(), 1);
    Matrix factor = Matrix::Zero(all.size(), errors.factor.cols() + other.errors.factor.cols());
    Index first = 0;
    for (const ColumnFit* part : {static_cast<const ColumnFit*>(this), &other}) {
      all.scatter(part->series.terms, part->series.coefficients, coefficients, 0);
      all.scatter(part->series.terms, part->errors.factor, factor, first);
      first += part->errors.factor.cols();
    }
    series = {all.terms(), std::move(coefficients)};
    errors = {std::move(factor), errors.lack_of_fit + other.errors.lack_of_fit};
    if (warning.empty()) warning = other.warning;
  }
};

inline TermSet joint_terms(const Inputs& inputs, const std::vector<ColumnFit>& fits) {
  TermSet all;
  all.add({Term()});
  for (const ColumnFit& fit : fits) all.add(fit.series.terms);
  all.fill_degrees(inputs);
  return all;
}

/// The expansion that has an entry for each fit.
inline ChaosExpansion side_by_side(const Inputs& inputs, std::vector<ColumnFit> fits) {
  const TermSet terms = joint_terms(inputs, fits);
  const Index size = length(fits);
  Matrix coefficients = Matrix::Zero(terms.size(), size);
  ExpansionErrors errors = ExpansionErrors::of_posterior(size);
  Vector loo_errors(size);
  std::string warning;
  for (Index j = 0; j < size; ++j) {
    const ColumnFit fit = std::move(fits[j]);
    errors.factors[j].setZero(terms.size(), fit.errors.factor.cols());
    terms.scatter(fit.series.terms, fit.series.coefficients, coefficients, j);
    terms.scatter(fit.series.terms, fit.errors.factor, errors.factors[j], 0);
    errors.lack_of_fit[j] = fit.errors.lack_of_fit;
    loo_errors[j] = fit.variance == 0 ? 0 : fit.loo_error / fit.variance;
    if (warning.empty()) warning = fit.warning;
    if (warning.empty() && !fit.noisy) warning = why_inaccurate(loo_errors[j]);
  }
  ChaosExpansion found(inputs, terms.terms(), std::move(coefficients), std::move(errors));
  found.loo_error = std::move(loo_errors);
  found.warning = warning;
  return found;
}

}  // namespace sacpp::detail
