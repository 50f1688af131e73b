#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "sacpp/detail/basis/law_polynomials.hpp"
#include "sacpp/detail/basis/quantile_table.hpp"

// What the shape of a tabulated law says of the variable that its polynomials should be in. A
// `side` is -1 for the lower tail and 1 for the upper.

namespace sacpp::detail {

/// A law spans decades when distances grow by more than this from one landmark to the next.
inline constexpr double decade_ratio = 4;

inline double end_score(const QuantileTable& table, double side) {
  return side < 0 ? table.first_score() : table.last_score();
}

/// Whether a tail is heavier than exponential, so that polynomials in w may not be complete. The
/// quantile of an exponential tail grows as the square of the score.
inline bool is_heavy(const QuantileTable& table, double side) {
  constexpr double largest_power = 2.3;  // Above 2 by what a gamma law's lower terms can add.
  constexpr double inner = 0.9;          // The power is measured on the last tenth of the table.
  const double end = end_score(table, side);
  const double growth = (table.at(end) - table.at(0)) / (table.at(inner * end) - table.at(0));
  return growth > std::pow(inner, -largest_power);
}

/// Whether w is a smooth function of its score: it has no atom, gap or deep valley between modes.
inline bool is_smooth(const QuantileTable& table) {
  constexpr double step = 0.125;
  constexpr int reach = 32;  // In steps: all but 1e-4 of the mass.
  const auto log_rise = [&](int k) {
    return std::log(table.at(step * (k + 1)) - table.at(step * k));
  };
  for (int k = -reach; k < reach; ++k) {
    // This second difference is about step^2 / index for a power-law tail.
    if (!(std::abs(log_rise(k + 1) - 2 * log_rise(k) + log_rise(k - 1)) < 1)) return false;
  }
  return true;
}

/// If the quartiles lie decades apart as seen from one end, as those of a log-uniform law do: the
/// logarithm of the distance from that end, or from 0 if that is just beyond it.
inline std::optional<Variable> logarithm_from_end(const QuantileTable& table, double side) {
  constexpr double quartile = 0.6745;
  constexpr double linear_part = 1e-6;    // Of the least distance: asinh is then log to 1e-12.
  constexpr double least_scale = 1e-290;  // Of the greatest distance, whose ratio must be finite.
  const double end = table.at(end_score(table, side));
  const double share = end / table.at(side * quartile);
  const double origin = share >= 0 && decade_ratio * share < 1 ? 0 : end;
  const auto distance = [&](double z) { return side * (origin - table.at(side * z)); };
  if (!(distance(quartile) > 0 && distance(0) > decade_ratio * distance(quartile) &&
        distance(-quartile) > decade_ratio * distance(0))) {
    return std::nullopt;
  }
  double z = std::abs(end_score(table, side));
  while (distance(z) == 0) z = std::max(z - 1, quartile);
  return Variable{origin,
                  std::max({linear_part * distance(z), least_scale * distance(-infinity),
                            std::numeric_limits<double>::min()}),
                  true};
}

/// Whether a tail falls off as a power over the scores 1 to 3, though it may be cut further out.
inline bool is_long(const QuantileTable& table, double side) {
  const auto distance = [&](double z) { return side * (table.at(side * z) - table.at(0)); };
  return distance(1) > 0 && distance(2) > decade_ratio * distance(1) &&
         distance(3) > decade_ratio * distance(2);
}

/// `heavy`: a tail is infinite and heavy.
inline Variable variable_for(const QuantileTable& table, const Rule& law, bool heavy) {
  for (const double side : {-1.0, 1.0}) {
    if (const auto logarithm = logarithm_from_end(table, side)) return *logarithm;
  }
  const double median = table.at(0);
  const bool compressed = heavy || is_long(table, -1) || is_long(table, 1);
  for (double z = 1; compressed && z < table.last_score() - table.first_score(); ++z) {
    const double spread = table.at(z) - table.at(-z);  // An atom may hold the middle.
    if (spread > 0) return {median, spread / 2, true};
  }
  return {median, deviation_from(law, median), false};
}

}  // namespace sacpp::detail
