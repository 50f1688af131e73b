#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "sacpp/detail/kernels/kernels.hpp"
#include "sacpp/detail/stats/bandwidth.hpp"

namespace sacpp::detail {

/// One over a density, and the rows that it was measured on. They are 0 if there are none.
struct Sparsity {
  double value = 0;
  double rows = 0;
};

/// The residuals that are not 0, under a weighting of the rows for each entry of the estimate. Each
/// side of 0 has bins of equal width in log |residual|.
class ResidualHistograms {
 public:
  /// The bins are centred on residuals of about `unit`.
  explicit ResidualHistograms(Index entries = 0, double unit = 1)
      : masses_(Matrix::Zero(entries, 2 * bins)), largest_(2 * bins), unit_(unit) {}

  /// `masses` has one for each entry.
  void add(double residual, const double* masses) {
    int octave = 0;
    const double fraction = std::frexp(std::min(std::abs(residual) / unit_, 1 / epsilon), &octave);
    const Index place = (octave + octaves / 2) * bins_an_octave +
                        static_cast<Index>((2 * fraction - 1) * bins_an_octave);
    const Index bin = std::clamp<Index>(place, 0, bins - 1) + (residual < 0 ? bins : 0);
    kernel.add_scaled(1, masses, &masses_(0, bin), masses_.rows());
    largest_[bin] = std::max(largest_[bin], std::abs(residual));
  }

  void merge(const ResidualHistograms& other) {
    masses_ += other.masses_;
    for (Index bin = 0; bin < 2 * bins; ++bin) {
      largest_[bin] = std::max(largest_[bin], other.largest_[bin]);
    }
  }

  /// Siddiqui's estimate for an entry whose masses, with those of the rows on the plane, sum to
  /// `total` and count as `rows` equal ones: the distance from 0 that holds a mass, over that mass.
  /// The mass on each side is Hall and Sheather's for so many rows. It is measured in normal
  /// scores, since a wide window otherwise takes in the thinning of the tail. Two bounds from below
  /// guard it: each side's own estimate less two of its errors, for a density that jumps at 0; and
  /// a gap within one error of the rank, which the estimate may well cross.
  Sparsity sparsity(Index entry, double level, double total, double rows) const {
    constexpr double side_errors = 2;
    constexpr double rounding = 1e-6;  // Rows that do not bear on the entry have less of its mass.
    constexpr double most_overshoot = 1.25;  // Twice a bin's. The rest is a tie, not a density.
    const double row = total / rows;
    const double wanted = hall_sheather(level, rows) * total;
    const double rank_error = std::sqrt(level * (1 - level) / rows) * total;
    double distances = 0;
    double masses = 0;
    double scores = 0;
    double least = 0;
    for (const Index first : {Index{0}, bins}) {
      const double all = reach(entry, first, infinity).mass;
      if (!(all > rounding * total)) continue;
      const Reach window = reach(entry, first, std::min(wanted, most_of_tail * all));
      const double mass = std::min(window.mass, most_overshoot * wanted + row);
      distances += window.distance;
      masses += mass;
      const double score = mass * normal_stretch(all / (total + row), mass / (total + row));
      scores += score;
      least = std::max(least, window.distance / score * (1 - side_errors * std::sqrt(row / mass)));
      if (all <= rank_error) continue;
      least = std::max(least, reach(entry, first, rank_error).distance / (z95 * rank_error));
    }
    if (masses == 0) return {};
    return {std::max(distances / scores, least), masses / row};
  }

 private:
  static constexpr Index bins_an_octave = 8;
  static constexpr Index octaves = 48;  // Spreads may differ ten-million-fold either way.
  static constexpr Index bins = octaves * bins_an_octave;

  struct Reach {
    double distance = 0;
    double mass = 0;
  };

  /// How much farther a normal law reaches to hold this share of its `tail` than its density at the
  /// tail's edge would.
  static double normal_stretch(double tail, double share) {
    share = std::min(share, most_of_tail * tail);
    const double edge = normal_quantile(tail);
    return normal_density(edge) * (edge - normal_quantile(tail - share)) / share;
  }

  /// Goes out from 0, on the side whose bins start at `first`, until it holds the mass.
  Reach reach(Index entry, Index first, double mass) const {
    Reach held;
    for (Index bin = first; bin < first + bins && held.mass < mass; ++bin) {
      if (largest_[bin] > 0) held = {largest_[bin], held.mass + masses_(entry, bin)};
    }
    return held;
  }

  Matrix masses_;
  std::vector<double> largest_;  ///< The largest |residual| in each bin.
  double unit_;
};

}  // namespace sacpp::detail
