#pragma once

#include <cmath>
#include <map>
#include <utility>

#include "sacpp/basis/term.hpp"

// Conditional variances of a series in the Hermite polynomials of independent normal z.

namespace sacpp::detail {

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

}  // namespace sacpp::detail
