#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/core/errors.hpp"
#include "sacpp/detail/chaos/columns.hpp"
#include "sacpp/detail/stats/tails.hpp"

// The conditions under which the errors of an expansion hold, and the words for each that fails.

namespace sacpp::detail {

/// A positive number to two digits, for a message.
inline double two_digits(double x) {
  const double unit = std::pow(10.0, std::floor(std::log10(x)) - 1);
  return std::round(x / unit) * unit;
}

/// Tails are judged in units of the deviation of H at each point, or of half their mean if that is
/// larger. In its own small unit a rare event is huge, and events of many rates pass for a power
/// law.
inline double least_tail_unit(Array slopes, const Array& deviations) {
  for (double& slope : slopes) slope = std::abs(slope);
  return dot(slopes, deviations) / static_cast<double>(2 * slopes.size());
}

/// Adds draws that are in units of their deviation. Those within half of it count as 0, so that the
/// tail begins past any value that most draws share. A Pareto shape does not depend on that start.
inline void add_excesses(double* values, Index count, Tails& tails) {
  for (double* value = values; value < values + count; ++value)
    *value -= std::clamp(*value, -0.5, 0.5);
  tails.add(values, count);
}

inline std::string why_too_heavy(const Tails& tails) {
  const double shape = tails.count() > 0 ? tails.heavy_shape() : 0;
  if (shape == 0) return {};
  return message(
      "the tails of the draws are too heavy for the central limit theorem: their index "
      "is about ",
      std::round(10 / shape) / 10, ", and a finite variance needs over 2");
}

/// How many events carry the noise of a fit, from the weighted residuals u. E equal events among
/// many draws without one have (sum |u|)^2 / sum u^2 = 4 E. Normal residuals have 0.64 of their
/// number, so from a quarter of it on, no event is rare.
inline double rare_events(const Array& weighted_residuals) {
  double sizes = 0;
  for (const double u : weighted_residuals) sizes += std::abs(u);
  const double carriers = sizes * sizes / dot(weighted_residuals, weighted_residuals);
  return 4 * carriers < static_cast<double>(weighted_residuals.size()) ? carriers / 4 : infinity;
}

/// The squared relative error of a slope from pooled draws. If their linear range is R, some 5 R
/// draws lie in the window that measures it.
inline double slope_noise(double linear_range) { return 1 / (5 * linear_range); }

/// A Newton step from a distance d misses the root by about d^2 / (2 R s), where s is the standard
/// error of its draws and R their linear range.
inline double newton_bias(double squared_distance, double linear_range, double std_error) {
  return squared_distance / (2 * linear_range * std_error);
}

/// The share of the values of w that may lack a root. So many missing values bias the others by a
/// twentieth of their deviation, at worst.
inline constexpr double most_rootless = 0.02;

/// With fewer events, the noise that they show is too often under half of the truth.
inline constexpr double least_events = 8;

inline std::string too_rare(double events, double draws) {
  const std::string seen =
      events == 0 ? message("none of the ", static_cast<Count>(draws), " differed from the others")
                  : message("about ", std::round(events), " of ", static_cast<Count>(draws),
                            " decide theta(w)");
  return message("too few draws for so rare an event: ", seen, ", so its probability is below ",
                 two_digits(rare_event_bound(events, draws)), " with 95% confidence");
}

inline constexpr const char* no_values =
    "too few draws to find theta(w) anywhere, or the field has no root";

/// The warning for a fit of runs with no noise, from its squared error over their variance.
inline std::string why_inaccurate(double loo_error) {
  constexpr double most = 0.25;  // The error is then half of the standard deviation.
  if (!(loo_error > most)) return {};
  return message("too few runs to resolve the model: the leave-one-out error is ",
                 std::round(100 * loo_error), "% of its variance");
}

/// The warning for a series that leaves part of theta(w) unexplained, or none. With one input, each
/// octave of degrees holds 1/2 of the last one's sum of squares at a jump, 1/8 at a kink, and ever
/// less if theta is smooth.
inline std::string why_unresolved(const Series& series, double lack_of_fit, Index points,
                                  bool one_input) {
  // Of the variance: 1% of the standard deviation. Few points cannot hold the next terms of even a
  // smooth theta, and the errors count those, so there it takes half of that deviation.
  constexpr Index few_points = 32;
  const double most_unexplained = points < few_points ? 0.25 : 0.02;
  constexpr Index long_series = 16;  // Its last two octaves hold four terms or more.
  constexpr double between_kink_and_jump = 0.25;
  Index n = 0;  // The degrees that it spans.
  for (const Term& term : series.terms) n = std::max<Index>(n, total_degree(term) + 1);
  const auto sum_from = [&](Index degree) {
    double sum = 0;
    for (Index k = 0; k < length(series.terms); ++k)
      sum += total_degree(series.terms[k]) >= degree ? std::pow(series.coefficients(k, 0), 2) : 0;
    return sum;
  };
  const double share = lack_of_fit / (lack_of_fit + sum_from(1));
  if (share > most_unexplained) {
    return message("the basis is not resolving theta(w): ", two_digits(100 * share),
                   "% of its variance is unexplained. It may have a jump, or need more draws");
  }
  if (!one_input || n < long_series) return {};
  const double last = sum_from(n / 2);
  const double before = sum_from(n / 4) - last;
  // A lone high term, or a wave, is no decay at all.
  const bool decays = last < 2 * before && last + before <= sum_from(1) / 2;
  if (!decays || last <= between_kink_and_jump * before) return {};
  return "the basis is not resolving theta(w): its coefficients decay slowly, as at a jump";
}

}  // namespace sacpp::detail
