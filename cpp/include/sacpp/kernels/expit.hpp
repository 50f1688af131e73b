#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

namespace sacpp::detail::kernels {

/// 1 / (1 + exp(-x)), for a recursion that must wait for it.
///
/// With -x = k log 2 + r, exp(r) is Padé's (even + odd) / (even - odd) to rounding, so the whole
/// takes one division.
inline double expit(double x) {
  if (!(std::abs(x) < 700)) return 1 / (1 + std::exp(-x));
  constexpr double rounder = 0x1.8p52;  // Adding it leaves a whole number in the lowest bits.
  const double shifted = rounder - x * 1.4426950408889634;
  const double r = (rounder - shifted) * 0.6931471805599453 - x;
  std::uint64_t bits = 0;
  std::memcpy(&bits, &shifted, sizeof bits);
  bits = (bits + 1023) << 52U;
  double power = 0;
  std::memcpy(&power, &bits, sizeof power);

  const double r2 = r * r;
  const double r4 = r2 * r2;
  const double even = (1 + r2 * (5.0 / 44)) + r4 * (1.0 / 792 + r2 * (1.0 / 665280));
  const double odd_over_r = (0.5 + r2 * (1.0 / 66)) + r4 * (1.0 / 15840);
  return (even - r * odd_over_r) / ((power + 1) * even + (power - 1) * r * odd_over_r);
}

}  // namespace sacpp::detail::kernels
