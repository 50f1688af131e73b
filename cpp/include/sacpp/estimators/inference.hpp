#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "sacpp/detail/stats/p_values.hpp"
#include "sacpp/estimators/estimator.hpp"

namespace sacpp {

/// What a coefficient of a regression multiplies: a column of X, or one level of it.
struct Regressor {
  Index column;
  std::optional<std::string> level;
};

/// One for each entry of a predictor after its intercept.
inline std::vector<Regressor> regressors(const AnyEstimator& model) {
  const detail::Coding* const coding = model.format().coding().get();
  std::vector<Regressor> all;
  if (coding == nullptr || !model.findings().sandwich) {
    for (Index j = 0; j < model.spec().features; ++j)
      all.push_back({coding != nullptr ? coding->position(j) : j, {}});
    return all;
  }
  const detail::Layout& layout = *model.findings().sandwich.value().coordinates.spec().layout;
  for (const int id : layout.ids()) {
    if (std::binary_search(layout.references.begin(), layout.references.end(), layout.features[id]))
      continue;
    all.push_back({coding->position(id), {}});
    if (const std::string* level = coding->level(id)) all.back().level = *level;
  }
  return all;
}

/// Two-sided, for each entry of the estimate being 0.
inline Vector p_values(const AnyEstimator& model) {
  const Vector& errors = model.std_error();
  const Result& result = model.result();
  Vector values(errors.size());
  for (Index j = 0; j < values.size(); ++j) {
    // Where an interval is not symmetric, its side towards 0 counts.
    const double error =
        result.sides.size() > 0 ? result.sides(j, result.estimate[j] > 0 ? 0 : 1) : errors[j];
    values[j] = detail::wald_p_value(std::pow(result.estimate[j] / error, 2), 1,
                                     result.dof[result.dof.size() > 1 ? j : 0]);
  }
  return values;
}

}  // namespace sacpp

namespace sacpp::detail {

inline const Sandwich& sandwich_of(const AnyEstimator& model) {
  model.std_error();
  require<UnavailableError>(
      model.findings().sandwich.has_value(), "this ", model.model().kind(),
      " keeps no covariance between its entries. The default method of a regression or of "
      "GeometricMedian does, given more rows than coefficients, unless release 0.1 made its fit");
  return model.findings().sandwich.value();
}

/// B, with a row for each entry of the estimate, such that B meat B' holds their correlations. The
/// row is 0 where the error is not finite.
inline Matrix correlation_bread(const AnyEstimator& model) {
  const Sandwich& sandwich = sandwich_of(model);
  const Matrix bread = to_raw(sandwich.coordinates).uncentred(sandwich.bread);
  const Vector variances = sandwich_variances(bread, sandwich.meat);
  const Indices entries = reported_entries(sandwich.coordinates);
  Array factors(Index(entries.size()));
  for (Index j = 0; j < factors.size(); ++j) {
    const double variance = variances[entries[j]];
    factors[j] = variance > 0 && model.std_error()[j] < infinity ? 1 / std::sqrt(variance) : 0;
  }
  Matrix rows(factors.size(), bread.cols());
  for (Index k = 0; k < rows.cols(); ++k) {
    for (Index j = 0; j < rows.rows(); ++j)
      rows(j, k) = factors[j] > 0 ? factors[j] * bread(entries[j], k) : 0;
  }
  return rows;
}

}  // namespace sacpp::detail

namespace sacpp {

/// Of the estimate. Its diagonal holds the squares of the standard errors. An entry whose error is
/// not finite has NaN beside that.
inline Matrix estimate_covariance(const AnyEstimator& model) {
  const Vector& errors = model.std_error();
  Matrix covariance(1, 1);
  if (errors.size() != 1)
    covariance =
        detail::sandwich(detail::correlation_bread(model), detail::sandwich_of(model).meat);
  for (Index k = 0; k < errors.size(); ++k) {
    covariance(k, k) = errors[k] * errors[k];
    for (Index j = 0; j < k; ++j) {
      covariance(j, k) = covariance(k, j) =
          errors[j] + errors[k] < infinity ? covariance(k, j) * errors[j] * errors[k] : undefined;
    }
  }
  return covariance;
}

struct WaldTest {
  double statistic;  ///< On the scale of a chi-square.
  Index df;
  double p_value;
};

/// Tests R estimate = 0, for a matrix R with one contrast a row. Contrasts that others imply, or
/// that involve an entry whose error is not finite, are left out of the statistic and of `df`.
///
/// The variances' degrees of freedom are the fewest of any contrast. Those of a contrast are the
/// harmonic mean of its entries', each weighted by its own variance in the contrast.
inline WaldTest wald_test(const AnyEstimator& model, const Matrix& contrasts) {
  const Vector& errors = model.std_error();
  const Result& result = model.result();
  require(contrasts.rows() > 0 && contrasts.cols() == errors.size(), "a contrast must have ",
          errors.size(), " values, one for each entry of the estimate, got ", contrasts.rows(),
          " contrasts of ", contrasts.cols());
  require(all_finite(contrasts), "contrasts must be finite");
  Matrix in_errors = Matrix::Zero(contrasts.rows(), errors.size());
  Vector values = Vector::Zero(contrasts.rows());
  double dof = infinity;
  detail::Mask involved = detail::Mask::Constant(errors.size(), false);
  for (Index k = 0; k < contrasts.rows(); ++k) {
    Vector row = Vector::Zero(errors.size());
    double value = 0;
    for (Index j = 0; j < errors.size(); ++j) {
      if (contrasts(k, j) == 0) continue;
      row[j] = contrasts(k, j) * errors[j];
      value += contrasts(k, j) * result.estimate[j];
    }
    const double unit = row.lpNorm<Eigen::Infinity>();
    if (!all_finite(row) || unit == 0) continue;
    row /= unit;
    values[k] = value / unit;
    double inverse = 0;
    for (Index j = 0; j < errors.size(); ++j) {
      in_errors(k, j) = row[j];
      involved[j] = involved[j] || row[j] != 0;
      if (row[j] != 0) inverse += row[j] * row[j] / result.dof[result.dof.size() > 1 ? j : 0];
    }
    dof = std::min(dof, row.squaredNorm() / inverse);
  }
  const detail::Cholesky factor(
      involved.count() <= 1
          ? detail::product(in_errors, in_errors, detail::Transposed::right)
          : detail::sandwich(detail::product(in_errors, detail::correlation_bread(model)),
                             detail::sandwich_of(model).meat));
  const Index rank = contrasts.rows() - Index(detail::marked(factor.dropped()).size());
  const double statistic = rank > 0 ? factor.solve_lower(values).squaredNorm() : undefined;
  return {statistic, rank, detail::wald_p_value(statistic, rank, std::max(dof, 1.0))};
}

}  // namespace sacpp
