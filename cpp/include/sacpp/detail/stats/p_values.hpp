#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/stats/distributions.hpp"

namespace sacpp::detail {

/// P(X > x) for the chi-square law of whole degrees of freedom: a finite sum of Poisson terms.
inline double chi_square_tail(double x, Index dof) {
  if (!(x > 0 && x < infinity)) return x <= 0 ? 1 : x > 0 ? 0 : undefined;
  const bool odd = dof % 2 == 1;
  double tail = odd ? std::erfc(std::sqrt(x / 2)) : 0;
  double log_term = -x / 2 + (odd ? std::log(2 * x / pi) / 2 : 0);
  for (Index k = odd ? 3 : 2; k <= dof; k += 2) {
    tail += std::exp(log_term);
    log_term += std::log(x / static_cast<double>(k));
  }
  return std::min(tail, 1.0);
}

/// The p-value of a Wald statistic of `rank` contrasts, whose variances have `dof` degrees of
/// freedom: the tail of F(rank, dof) at statistic / rank, or the chi-square's if they are infinite.
inline double wald_p_value(double statistic, Index rank, double dof) {
  constexpr double as_infinite = 1e7;  // Past it, the logarithms below lose more than the F gains.
  if (rank == 0 || !(dof >= 1)) return undefined;
  if (dof > as_infinite || !(statistic > 0 && statistic < infinity))
    return chi_square_tail(statistic, rank);
  if (rank == 1) return student_two_tails(std::sqrt(statistic), dof);
  // The incomplete beta function I_x(a, b).
  const double a = dof / 2;
  const double b = static_cast<double>(rank) / 2;
  const double x = dof / (dof + statistic);
  const double rest = statistic / (dof + statistic);
  const double front = std::exp(std::lgamma(a + b) - std::lgamma(a) - std::lgamma(b) -
                                a * std::log1p(statistic / dof) + b * std::log(rest));
  if (x < (a + 1) / (a + b + 2)) return front / a * beta_fraction(x, a, b);
  return 1 - front / b * beta_fraction(rest, b, a);
}

}  // namespace sacpp::detail
