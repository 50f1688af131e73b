#pragma once

#include <algorithm>
#include <vector>

#include "sacpp/basis/terms.hpp"

namespace sacpp {

/// What is not known of the coefficients of an expansion.
struct ExpansionErrors {
  /// For each entry of theta, F with F F' the covariance of its coefficients. None if unknown.
  std::vector<Matrix> factors;
  Matrix correlation;          ///< Of the noise in the entries of theta. If empty, they have none.
  Terms truncated;             ///< Terms that were left out or shrunk,
  Matrix truncation_variance;  ///< and the variance that each adds, one column an entry.
  Vector lack_of_fit;          ///< The mean square of what no term explains.
  /// Of further, independent errors: empty, or shaped like the coefficients.
  Matrix variances = {};
  /// The coefficients are posterior means. Noise adds to their squares and shrinkage takes from
  /// them, so those are not corrected.
  bool posterior = false;

  /// Room for the factors and the lack of fit of so many entries.
  static ExpansionErrors of_posterior(Index size) {
    return {std::vector<Matrix>(size), {}, {}, Matrix(0, size), Vector(size), {}, true};
  }

  /// Whether they suit an expansion of so many terms and entries.
  bool fit(const Inputs& inputs, Index terms, Index size) const {
    const auto has_terms = [&](const Matrix& factor) { return factor.rows() == terms; };
    const auto is_empty_or = [&](const Matrix& table, Index rows) {
      return table.size() == 0 || (table.rows() == rows && table.cols() == size);
    };
    return detail::are_valid(truncated, inputs) && is_empty_or(variances, terms) &&
           (factors.empty() || (detail::length(factors) == size &&
                                std::all_of(factors.begin(), factors.end(), has_terms) &&
                                is_empty_or(correlation, size) &&
                                truncation_variance.rows() == detail::length(truncated) &&
                                truncation_variance.cols() == size && lack_of_fit.size() == size));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("factors", factors)("correlation", correlation)("truncated", truncated);
    archive("truncation_variance", truncation_variance)("lack_of_fit", lack_of_fit);
    archive.added("variances", variances).added("posterior", posterior);
  }
};

}  // namespace sacpp
