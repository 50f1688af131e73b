#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/detail/chaos/tail.hpp"

namespace sacpp {

/// The law of each entry of theta(W). Its bulk is from the values at evenly spread points, and each
/// tail from subset simulation, which runs when that tail is first asked for. Results have a column
/// an entry, and repeat exactly. If one cannot be trusted, `warning` is given the reason.
class OutputLaw {
 public:
  /// Over 100 entries share the memory of that many, and take their tails from fewer points on.
  explicit OutputLaw(const ChaosExpansion& expansion)
      : OutputLaw(expansion, expansion.size() <= 100
                                 ? 1 << 16
                                 : std::max<Index>((Index{100} << 16) / expansion.size(), 2048)) {
    tail_mass_ = std::min(tail_mass_, 1.0 / 128);
  }

  OutputLaw(const ChaosExpansion& expansion, Index points) {
    require(points >= 1, "points must be at least 1, got ", points);
    std::vector<detail::ResolvedSeries> series = expansion.resolved_entries();
    const detail::EvenLevels even(expansion.inputs().size(), points);
    const Matrix theta = detail::values_at_levels(expansion.inputs(), series, points, even);
    tail_mass_ = std::min(bulk_points / static_cast<double>(points), 0.5);
    for (Index j = 0; j < theta.cols(); ++j) {
      entries_.push_back({std::move(series[j]), detail::equally_weighted(&theta(0, j), points, 1),
                          detail::Tail(1, theta.cols()), detail::Tail(-1, theta.cols())});
    }
    // A sum of terms at an atom is off by rounding, and must not fall on the wrong side of it.
    constexpr double rounding = 1e-12;
    for (const AnyBasis& basis : expansion.inputs().bases()) {
      if (std::holds_alternative<DiscreteLaw>(basis)) slack_ = rounding;
    }
  }

  /// The least t with P(theta <= t) >= p; a row a level.
  Matrix quantile(const VectorView& levels, std::string* warning = nullptr) const {
    for (const double p : levels) {
      require(checked_probability(p, "p") >= detail::Tail::least_probability, "p must be at least ",
              detail::Tail::least_probability, ", got ", p);
    }
    Matrix found(levels.size(), detail::length(entries_));
    for (Index j = 0; j < found.cols(); ++j) {
      for (Index k = 0; k < found.rows(); ++k) {
        found(k, j) = quantile_of(entries_[j], levels[k], warning);
      }
    }
    return found;
  }

  /// P(theta <= t); a row a threshold.
  Matrix cdf(const VectorView& thresholds, std::string* warning = nullptr) const {
    return probabilities(thresholds, false, warning);
  }

  /// P(theta > t), which keeps its digits where 1 - cdf would not.
  Matrix sf(const VectorView& thresholds, std::string* warning = nullptr) const {
    return probabilities(thresholds, true, warning);
  }

 private:
  /// The tails begin where fewer of the bulk's points lie beyond: its error is then 4% at worst.
  static constexpr double bulk_points = 512;

  struct Entry {
    detail::ResolvedSeries series;
    detail::InverseCdf bulk;
    detail::Tail lower;
    detail::Tail upper;  ///< The lower tail of -theta.
  };

  double quantile_of(Entry& entry, double p, std::string* warning) const {
    const double bulk = entry.bulk.quantile(std::clamp(p, tail_mass_, 1 - tail_mass_));
    if (p >= tail_mass_ && p <= 1 - tail_mass_) return bulk;
    const bool upper = p > 0.5;
    // Where the upper tail's mass is exactly 1 - p, the rule takes the value before it.
    const double mass = upper ? (1 - p) * (1 + 4 * detail::rank_rounding) : p;
    detail::Tail& tail = upper ? entry.upper : entry.lower;
    const double y = tail.quantile(entry.series, mass);
    check(tail, mass, warning);
    return upper ? std::max(-y, bulk) : std::min(y, bulk);
  }

  Matrix probabilities(const VectorView& thresholds, bool above, std::string* warning) const {
    for (const double t : thresholds) require(!std::isnan(t), "t must not be NaN");
    Matrix found(thresholds.size(), detail::length(entries_));
    for (Index j = 0; j < found.cols(); ++j) {
      for (Index k = 0; k < found.rows(); ++k) {
        found(k, j) = probability_of(entries_[j], thresholds[k], above, warning);
      }
    }
    return found;
  }

  double probability_of(Entry& entry, double t, bool above, std::string* warning) const {
    t += slack_ * (std::abs(entry.series.mean()) + entry.series.deviation());
    const bool upper = t >= entry.bulk.quantile(1 - tail_mass_);
    if (!upper && t >= entry.bulk.quantile(tail_mass_)) {
      const double below = entry.bulk.weight_up_to(t);
      return above ? 1 - below : below;
    }
    detail::Tail& tail = upper ? entry.upper : entry.lower;
    const double y = upper ? std::nextafter(-t, -infinity) : t;
    const double mass = std::min(tail.cdf(entry.series, y), tail_mass_);
    if (above != upper) return 1 - mass;
    check(tail, mass, warning);
    return mass;
  }

  static void check(const detail::Tail& tail, double mass, std::string* warning) {
    constexpr double least_drawn = 1e-3;  // What a sample of independent draws settles.
    constexpr double most_error = 0.1;    // Of a probability, over its size.
    if (warning == nullptr) return;
    if (tail.relative_error(mass) > most_error) {
      *warning = message("with so many outputs or inputs, a tail probability has an error of ",
                         std::round(100 * tail.relative_error(mass)),
                         "% or more: expand fewer of them at a time");
    }
    if (tail.is_guessed(mass)) *warning = detail::guessed_warning("this tail");
    if (tail.is_only_sampled() && mass < least_drawn) {
      *warning = message("a tail below ", least_drawn,
                         " needs each input's quantiles, and a basis defines only sample");
    }
  }

  mutable std::vector<Entry> entries_;  // The tails deepen as they are read.
  double tail_mass_ = 0;
  double slack_ = 0;
};

}  // namespace sacpp
