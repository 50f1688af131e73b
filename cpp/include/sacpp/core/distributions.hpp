#pragma once

#include <cmath>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"

namespace sacpp {

inline double normal_density(double z) { return std::exp(-0.5 * z * z) / std::sqrt(2 * pi); }

inline double normal_cdf(double z) { return 0.5 * std::erfc(-z / std::sqrt(2.0)); }

/// Abramowitz and Stegun 26.2.23, polished to full precision by Halley steps. Needs 0 < p < 1.
inline double normal_quantile(double p) {
  const double tail = std::min(p, 1 - p);
  const double t = std::sqrt(-2 * std::log(tail));
  double z = (2.515517 + t * (0.802853 + t * 0.010328)) /
                 (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) -
             t;
  for (int step = 0; step < 2; ++step) {
    const double newton = (normal_cdf(z) - tail) / normal_density(z);
    z -= newton / (1 + 0.5 * z * newton);
  }
  return p < 0.5 ? z : -z;
}

namespace detail {

/// P(|T| <= sqrt(dof) tan(angle)) for Student's T: Abramowitz and Stegun 26.7.3 and 26.7.4.
inline double student_central_mass(double angle, int dof) {
  const double cosine = std::cos(angle);
  const bool odd = dof % 2 == 1;
  double term = odd ? cosine : 1;
  double series = 0;
  for (int power = odd ? 1 : 0; power <= dof - 2; power += 2) {
    series += term;
    term *= cosine * cosine * (power + 1) / (power + 2);
  }
  return odd ? (angle + std::sin(angle) * series) * 2 / pi : std::sin(angle) * series;
}

}  // namespace detail

/// Half the width of a two-sided interval, in standard errors: Student's with `dof` degrees of
/// freedom, or the normal one when `dof` is infinite. NaN below one degree of freedom.
inline double critical_value(double confidence, double dof = infinity) {
  checked_probability(confidence, "confidence");
  if (!(dof >= 1)) return undefined;
  if (dof > 1000) {
    const double z = -normal_quantile((1 - confidence) / 2);
    return z * (1 + (z * z + 1) / (4 * dof) + ((5 * z * z + 16) * z * z + 3) / (96 * dof * dof));
  }
  const int whole = static_cast<int>(dof);
  double low = 0;
  double high = pi / 2;
  for (int step = 0; step < 56; ++step) {
    const double middle = (low + high) / 2;
    (detail::student_central_mass(middle, whole) < confidence ? low : high) = middle;
  }
  return std::sqrt(whole) * std::tan(low);
}

}  // namespace sacpp
