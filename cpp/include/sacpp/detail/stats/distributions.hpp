#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"

// The normal law and Student's.

namespace sacpp::detail {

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

/// Student's density, for any positive degrees of freedom. Its factor is Gamma(a + 1/2) / Gamma(a)
/// at a = dof / 2, which is carried up to where Stirling's series is exact to rounding.
inline double student_density(double t, double dof) {
  double a = dof / 2;
  double ratio = 1;
  for (; a < 20; ++a) ratio *= a / (a + 0.5);
  const double u = 1 / (a * a);
  const double series = (-1.0 / 8 + u * (1.0 / 192 + u * (-1.0 / 640 + u * 17 / 14336))) / a;
  return ratio * std::sqrt(a / (dof * pi)) *
         std::exp(series - (dof + 1) / 2 * std::log1p(t * t / dof));
}

/// The continued fraction of the incomplete beta function I_x(a, b), Abramowitz and Stegun 26.5.8,
/// by Lentz's method. It converges quickly for x < (a + 1) / (a + b + 2).
inline double beta_fraction(double x, double a, double b) {
  double value = 1;
  double upper = 1;
  double lower = 0;
  for (int k = 1; k < 1000 && std::abs(upper * lower - 1) > epsilon; ++k) {
    const double m = std::floor(k / 2.0);
    const double term =
        (k % 2 == 1 ? -(a + m) * (a + b + m) : m * (b - m)) * x / ((a + k - 1) * (a + k));
    lower = 1 / (1 + term * lower);
    upper = 1 + term / upper;
    value *= upper * lower;
  }
  return 1 / value;
}

/// P(|T| > t) = I_x(dof / 2, 1 / 2) at x = dof / (dof + t^2), for t > 0.
inline double student_two_tails(double t, double dof) {
  const double front = 2 * t * student_density(t, dof);
  const double x = dof / (dof + t * t);
  if (x < (dof + 2) / (dof + 5)) return front / dof * beta_fraction(x, dof / 2, 0.5);
  return 1 - front * beta_fraction(t * t / (dof + t * t), 0.5, dof / 2);
}

/// Half the width of a two-sided interval, in standard errors: Student's with `dof` degrees of
/// freedom, which need not be whole, or the normal one when they are infinite. NaN below 1.
inline double critical_value(double confidence, double dof = infinity) {
  checked_probability(confidence, "confidence");
  if (!(dof >= 1)) return undefined;
  // Abramowitz and Stegun 26.7.5. From 1,000 degrees of freedom it is good to about 1e-8.
  const double z = -normal_quantile((1 - confidence) / 2);
  double t = z * (1 + (z * z + 1) / (4 * dof) + ((5 * z * z + 16) * z * z + 3) / (96 * dof * dof));
  // Newton's method on the logarithm of the tails, which is concave in that of t.
  for (int iteration = 0; dof < 1000 && t > 0 && iteration < 50; ++iteration) {
    const double tails = student_two_tails(t, dof);
    const double step =
        std::log(tails / (1 - confidence)) * tails / (2 * t * student_density(t, dof));
    t *= std::exp(step);
    if (std::abs(step) < 1e-9) break;
  }
  return t;
}

}  // namespace sacpp::detail
