#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/shrunk_fit.hpp"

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

/// The warning of the first entry that has one. It names that entry, unless all have one.
inline std::string first_warning(const std::vector<FittedEntry>& entries) {
  const auto warns = [](const FittedEntry& entry) { return !entry.warning.empty(); };
  const auto first = std::find_if(entries.begin(), entries.end(), warns);
  const Index count = std::count_if(first, entries.end(), warns);
  if (count == 0) return {};
  if (count == length(entries)) return first->warning;
  return message(first->warning, " (entry ", first - entries.begin(), " of theta",
                 count > 1 ? message(", and ", count - 1, " more") : "", ")");
}

/// The expansion that has these entries, on the union of their terms and `fixed`.
inline ChaosExpansion assemble(const LearnerSetup& setup, std::vector<FittedEntry> entries,
                               const Terms& fixed) {
  const Index size = length(entries);
  TermSet kept;
  TermSet truncated;
  kept.add(fixed);
  for (const FittedEntry& entry : entries) {
    kept.add(entry.series.terms);
    truncated.add(entry.truncated);
  }
  kept.fill_degrees(setup.inputs);
  Matrix coefficients = Matrix::Zero(kept.size(), size);
  ExpansionErrors errors{std::vector<Matrix>(size), Matrix(), truncated.terms(),
                         Matrix::Zero(truncated.size(), size), Vector(size)};
  Matrix residuals(entries[0].residuals.size(), size);
  for (Index j = 0; j < size; ++j) {
    FittedEntry& entry = entries[j];
    errors.lack_of_fit[j] = entry.lack_of_fit;
    errors.factors[j].setZero(kept.size(), entry.factor.cols());
    kept.scatter(entry.series.terms, entry.series.coefficients, coefficients, j);
    kept.scatter(entry.series.terms, std::exchange(entry.factor, {}), errors.factors[j], 0);
    for (Index k = 0; k < length(entry.truncated); ++k)
      errors.truncation_variance(truncated.place(entry.truncated[k]), j) =
          entry.truncation_variances[k];
    const double norm = std::sqrt(dot(entry.residuals, entry.residuals));
    for (Index i = 0; i < residuals.rows(); ++i)
      residuals(i, j) = norm > 0 ? entry.residuals[i] / norm : 0;
  }
  if (residuals.rows() > 0) errors.correlation = gram_matrix(residuals);
  if (const Ball* ball = setup.ball())
    ball->project(Eigen::Map<Vector>(coefficients.data(), coefficients.size()));
  ChaosExpansion found(setup.inputs, kept.terms(), std::move(coefficients), std::move(errors),
                       setup.options.bounds);
  found.warning = first_warning(entries);
  return found;
}

}  // namespace sacpp::detail
