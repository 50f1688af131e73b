#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/stats/distributions.hpp"

namespace sacpp::detail {

/// The normal critical value of a 95% interval, for which windows of ranks are chosen.
inline constexpr double z95 = 1.959963984540054;

/// A window of ranks takes at most this share of a tail, to stay clear of its last rows.
inline constexpr double most_of_tail = 0.9;

/// Hall and Sheather's half-range of levels for the density at a quantile of this many rows:
/// half^3 = z95^2 * 1.5 phi(z)^2 / ((2 z^2 + 1) rows) at z = Phi^-1(level).
inline double hall_sheather(double level, double rows) {
  const double z = normal_quantile(level);
  const double half =
      std::cbrt(std::pow(z95 * normal_density(z), 2) * 1.5 / (2 * z * z + 1) / std::max(rows, 1.0));
  return std::min(half, most_of_tail * std::min(level, 1 - level));
}

}  // namespace sacpp::detail
