#pragma once

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/subset_simulation.hpp"
#include "sacpp/detail/stats/inverse_cdf.hpp"

namespace sacpp::detail {

/// The law that gives n finite values equal shares of `mass`. They are dealt into even bins before
/// they are sorted, which halves the time.
inline InverseCdf equally_weighted(const double* values, Index n, double mass) {
  if (n == 0) return {};
  const auto [least, greatest] = std::minmax_element(values, values + n);
  const double low = *least / 2;  // Halves, whose differences are finite.
  const double range = std::max(*greatest / 2 - low, std::numeric_limits<double>::min());
  const Index bins = n / 2;
  const auto bin_of = [&](double value) {
    return static_cast<Index>((value / 2 - low) / range * static_cast<double>(bins));
  };
  std::vector<Index> starts(bins + 2, 0);
  for (Index k = 0; k < n; ++k) ++starts[bin_of(values[k])];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Atoms atoms(n);
  for (Index k = 0; k < n; ++k) {
    atoms[--starts[bin_of(values[k])]] = {values[k], mass / static_cast<double>(n)};
  }
  for (Index bin = 0; bin <= bins; ++bin) {
    std::sort(atoms.begin() + starts[bin], atoms.begin() + starts[bin + 1]);
  }
  return InverseCdf(std::move(atoms));
}

/// The lower tail of y = sign * theta. It is simulated only as deep as it is asked for, and no
/// answer depends on what was asked before.
class Tail {
 public:
  /// About the least 1 - p that a number holds. The last level has 140 kept points below it.
  static constexpr double least_probability = 1e-16;

  Tail(double sign, Index entries) : sign_(sign), entries_(entries) {}

  /// P(y <= t).
  double cdf(const ResolvedSeries& series, double t) {
    if (t == -infinity) return 0;
    for (Index k = 0;; ++k) {
      const Band& band = band_at(series, k);
      if (t >= band.threshold) return band.mass_below + band.law.weight_up_to(t);
    }
  }

  double quantile(const ResolvedSeries& series, double p) {
    for (Index k = 0;; ++k) {
      const Band& band = band_at(series, k);
      if (p > band.mass_below) return band.law.at_rank(p - band.mass_below);
    }
  }

  /// Whether a probability that was found lies where theta is guessed.
  bool is_guessed(double p) const { return p > 0 && p <= guessed_below_; }
  double relative_error(double p) const {
    return p > 0 && simulation_ ? simulation_->relative_error(p) : 0;
  }
  bool is_only_sampled() const { return only_sampled_; }

 private:
  static constexpr Index levels = 16;  // The last covers 8^-15 = 3e-14.

  /// The law of y between two thresholds.
  struct Band {
    InverseCdf law;
    double threshold;
    double mass_below;
  };

  const Band& band_at(const ResolvedSeries& series, Index k) {
    if (!simulation_) {
      only_sampled_ = series.is_only_sampled();
      simulation_.emplace(sign_, series.inputs().size(), entries_);
    }
    if (k == length(bands_)) {
      const SubsetSimulation::Level level = simulation_->descend(series, k + 1 == levels);
      const double mass = (k > 0 ? bands_.back().mass_below : 1) - level.mass_below;
      if (level.guessed) guessed_below_ = std::max(guessed_below_, level.mass_below);
      bands_.push_back({equally_weighted(level.values.data(), length(level.values), mass),
                        level.threshold, level.mass_below});
    }
    return bands_[k];
  }

  double sign_;
  Index entries_;  ///< Of theta.
  bool only_sampled_ = false;
  std::optional<SubsetSimulation> simulation_;
  std::vector<Band> bands_;
  double guessed_below_ = 0;
};

}  // namespace sacpp::detail
