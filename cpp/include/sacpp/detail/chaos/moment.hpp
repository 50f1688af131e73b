#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "sacpp/detail/base/quasi_random.hpp"
#include "sacpp/detail/chaos/resolved_series.hpp"

// E theta(W)^order, for one entry of theta.

namespace sacpp::detail {

/// The points of a rule for a moment: enough for a few parts in a thousand in 20 inputs.
inline constexpr Index moment_points = Index{1} << 18;

struct Moment {
  double value = 0;
  double unresolved = 0;  ///< The share of E |theta|^order that is from points not resolved.
};

/// The sum of weight * theta^order, through logarithms: a far point's weight may underflow while
/// its power overflows.
inline Moment weighted_power(const ResolvedSeries::Values& values, const Array& log_weights,
                             int order) {
  Moment found;
  double absolute = 0;
  for (Index k = 0; k < log_weights.size(); ++k) {
    const double part = std::exp(log_weights[k] + order * std::log(std::abs(values.theta[k])));
    found.value += values.theta[k] < 0 && order % 2 == 1 ? -part : part;
    if (values.states[k] != ResolvedSeries::State::resolved) found.unresolved += part;
    absolute += part;
  }
  if (found.unresolved != 0) found.unresolved /= absolute;
  return found;
}

/// By a product rule that is exact for the series. None if that is too large, or if points that are
/// not resolved count in it.
inline std::optional<Moment> exact_moment(const ResolvedSeries& series, int order) {
  constexpr double negligible = 1e-9;  // Below what any other rule reaches.
  const Inputs& inputs = series.inputs();
  std::vector<Rule> rules;
  Index points = 1;
  for (Index i = 0; i < inputs.size(); ++i) {
    Index degree = 0;
    for (const Term& term : series.terms()) degree = std::max<Index>(degree, degree_in(term, i));
    const Index nodes = inputs[i].exact_nodes(order * degree);
    if (nodes == 0 || nodes > moment_points / points) return std::nullopt;
    points *= rules.emplace_back(inputs[i].quadrature(nodes)).nodes.size();
    if (points > moment_points) return std::nullopt;
  }
  Matrix coordinates(points, inputs.size());
  Array log_weights = Array::Zero(points);
  for (Index row = 0; row < points; ++row) {
    for (Index i = 0, rest = row; i < inputs.size(); rest /= rules[i++].nodes.size()) {
      coordinates(row, i) = rules[i].nodes[rest % rules[i].nodes.size()];
      log_weights[row] += std::log(rules[i].weights[rest % rules[i].nodes.size()]);
    }
  }
  const Moment found = weighted_power(series.series_at(coordinates), log_weights, order);
  return found.unresolved <= negligible ? std::optional(found) : std::nullopt;
}

/// Shifts and scales the values so that their mean and variance are the series' own, which are
/// known exactly. That takes most of a rule's error out of the other moments.
inline void match_moments(const ResolvedSeries& series, const Array& log_weights, Array& theta) {
  double mean = 0;
  double square = 0;
  for (Index k = 0; k < theta.size(); ++k) {
    theta[k] -= series.mean();
    const double part = std::exp(log_weights[k]) * theta[k];
    mean += part;
    square += part * theta[k];
  }
  const double factor =
      square > mean * mean ? series.deviation() / std::sqrt(square - mean * mean) : 1;
  for (double& value : theta) value = series.mean() + factor * (value - mean);
}

/// By quasi-random importance sampling in the normal scores. In d inputs, a polynomial of degree m
/// has its mass where they have variance 1 + m / d, so the points come in equal numbers from such
/// laws, and are weighed against their mixture.
inline Moment sampled_moment(const ResolvedSeries& series, int order) {
  constexpr std::array<double, 4> degrees{0, 4, 16, 64};  // For one input, scores out to 30.
  constexpr Index each = moment_points / degrees.size();
  constexpr Index block = 4096;
  const Inputs& inputs = series.inputs();
  const auto d = static_cast<double>(inputs.size());
  std::vector<Interval> ranges;  // Of the scores at which each basis can be evaluated.
  for (Index i = 0; i < inputs.size(); ++i) {
    const Array edges = inputs[i].score_edges();
    ranges.push_back(edges.size() > 0 ? Interval{edges[0], edges[edges.size() - 1]}
                                      : Interval{-infinity, infinity});
  }
  const QuasiRandom sequence(inputs.size());
  ResolvedSeries::Values values{Array(moment_points), {}};
  Array log_weights(moment_points);
  RowMatrix levels(block, inputs.size());
  Matrix z(block, inputs.size());
  double total = 0;
  for (Index first = 0; first < moment_points; first += block) {
    poll_interrupt();
    sequence.fill(first / each, first % each, levels);
    const double scale = std::sqrt(1 + degrees[first / each] / d);
    for (Index row = 0; row < block; ++row) {
      double square = 0;
      for (Index i = 0; i < inputs.size(); ++i) {
        const double score = scale * normal_quantile(levels(row, i));
        square += score * score;
        z(row, i) = std::clamp(score, ranges[i].low, ranges[i].high);
      }
      double ratio = 0;  // Of the mixture's density to the normal one.
      for (const double m : degrees)
        ratio += std::exp((square * m / (d + m) - d * std::log1p(m / d)) / 2);
      log_weights[first + row] = -std::log(ratio);
      total += 1 / ratio;
    }
    const ResolvedSeries::Values found = series.at_scores(z);
    std::copy_n(found.theta.data(), block, &values.theta[first]);
    values.states.insert(values.states.end(), found.states.begin(), found.states.end());
  }
  log_weights -= std::log(total);
  if (!series.is_clipped()) match_moments(series, log_weights, values.theta);
  return weighted_power(values, log_weights, order);
}

inline Moment moment_of(const ResolvedSeries& series, int order) {
  if (order == 0) return {1};
  if (series.is_clipped()) return sampled_moment(series, order);
  if (order == 1) return {series.mean()};
  if (order == 2) return {series.mean() * series.mean() + series.deviation() * series.deviation()};
  const std::optional<Moment> exact = exact_moment(series, order);
  return exact ? *exact : sampled_moment(series, order);
}

}  // namespace sacpp::detail
