#pragma once

#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "sacpp/basis/term.hpp"
#include "sacpp/core/interrupt.hpp"
#include "sacpp/detail/kernels/kernels.hpp"

// Conditional variances of series in the Hermite polynomials of independent normal z. Each term has
// a column of `coefficients`, with a row for each series. The `directions` are orthonormal columns.

namespace sacpp::detail {

using SeriesByTerm = std::map<Term, Array>;

inline void add_to(SeriesByTerm& series, const Term& term, double factor, const double* values,
                   Index count) {
  Array& sum = series[term];
  if (sum.size() == 0) sum.setZero(count);
  kernel.add_scaled(factor, values, sum.data(), count);
}

inline void add_squares(const double* values, double sign, Array& sums) {
  for (Index r = 0; r < sums.size(); ++r) sums[r] += sign * values[r] * values[r];
}

/// Var E[theta | s], for s = A'z. Given s, B_d(z_i) acts as (sum_g A_ig R_g)^d / sqrt(d!), where
/// R_g raises the degree in s_g: R B_k = sqrt(k + 1) B_{k+1}.
inline Array variance_along(const Terms& terms, const Matrix& coefficients,
                            const Matrix& directions) {
  SeriesByTerm along;
  for (Index k = 1; k < length(terms); ++k) {
    std::map<Term, double> mean{{Term(), 1}};
    for (const Factor& factor : terms[k]) {
      for (int d = 1; d <= factor.degree; ++d) {
        std::map<Term, double> raised;
        for (int g = 0; g < directions.cols(); ++g) {
          if (directions(factor.input, g) == 0) continue;
          for (const auto& [term, share] : mean) {
            raised[term.shifted(g, 1)] +=
                share * directions(factor.input, g) * std::sqrt((degree_in(term, g) + 1.0) / d);
          }
        }
        mean = std::move(raised);
      }
    }
    for (const auto& [term, share] : mean)
      add_to(along, term, share, &coefficients(0, k), coefficients.rows());
    poll_interrupt();
  }
  Array variance = Array::Zero(coefficients.rows());
  for (const auto& entry : along) add_squares(entry.second.data(), 1, variance);
  return variance;
}

/// Adds, for each derivative D^a along the directions from `first` on, (-1)^(|a| + 1) E[(D^a
/// theta)^2] / a!. Here B_d' = sqrt(d) B_{d-1}.
inline void add_derivatives(const SeriesByTerm& series, const Matrix& directions, Index first,
                            double sign, Array& sums) {
  poll_interrupt();
  for (Index g = first; g < directions.cols(); ++g) {
    SeriesByTerm last = series;
    for (int order = 1; !last.empty(); ++order) {
      SeriesByTerm derived;
      for (const auto& [term, values] : last) {
        for (const Factor& factor : term) {
          const double weight =
              directions(factor.input, g) * std::sqrt(factor.degree / (order + 0.0));
          if (weight != 0)
            add_to(derived, term.shifted(factor.input, -1), weight, values.data(), values.size());
        }
      }
      last = std::move(derived);
      const double own_sign = order % 2 == 1 ? sign : -sign;
      for (const auto& entry : last) add_squares(entry.second.data(), own_sign, sums);
      add_derivatives(last, directions, g + 1, -own_sign, sums);
    }
  }
}

/// The mean variance along the directions, with all those across them held.
inline Array variance_across(const Terms& terms, const Matrix& coefficients,
                             const Matrix& directions) {
  SeriesByTerm series;
  for (Index k = 1; k < length(terms); ++k)
    add_to(series, terms[k], 1, &coefficients(0, k), coefficients.rows());
  Array variance = Array::Zero(coefficients.rows());
  add_derivatives(series, directions, 0, 1, variance);
  return variance;
}

}  // namespace sacpp::detail
