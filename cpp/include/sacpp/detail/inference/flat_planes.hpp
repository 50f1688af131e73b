#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/inference/sandwich_sums.hpp"
#include "sacpp/detail/stats/bandwidth.hpp"

// If y takes few values, a quantile regression's plane may tilt between two of them by chance. The
// rows that it crosses then look like a density, though the loss is nearly level all the way to the
// flat plane at either value. So such a plane is tested, and the intervals reach it if it passes.

namespace sacpp::detail {

/// Whether the flat plane at `value` is within `step` of the fit in the mean square, and its loss
/// exceeds the fit's by no more than chance would make it.
inline bool fits_as_well(const SandwichParts& parts, double value, double step) {
  struct Sums {
    double excess = 0;
    double variance = 0;
    double distance = 0;
    void merge(const Sums& other) {
      excess += other.excess;
      variance += other.variance;
      distance += other.distance;
    }
  };
  const Specification& spec = parts.sample.spec();
  const auto add = [&](Sums& sums, const Block& block, const Derivatives& each) {
    Array excess(block.rows());
    Array fitted(block.rows());
    spec.loss->values(Array::Constant(block.rows(), value), each.y, excess);
    spec.loss->values(each.eta, each.y, fitted);
    excess -= fitted;
    sums.excess += block.weighted_sum(excess.data());
    excess *= excess * own_weights(block, spec.weight_type);
    sums.variance += block.weighted_sum(excess.data());
    fitted = (each.eta - value).square();
    sums.distance += block.weighted_sum(fitted.data());
  };
  const Sums sums = parts.sample.reduce(parts.point, Sums(), add);
  // The fit chose its tilt among so many directions, which gains it about their root in errors.
  const double chance = z95 + std::sqrt(static_cast<double>(spec.features));
  return sums.distance <= step * step * parts.weights.total &&
         sums.excess <= chance * std::sqrt(sums.variance);
}

/// The moves from the fit to the flat planes that fit as well, one a column.
inline Matrix moves_to_flat_planes(const SandwichParts& parts) {
  constexpr double common = 0.05;     // A value of y that has less of the weight is no step of it,
  constexpr Index enough_rows = 512;  // and these show every one that has more.
  const WorkingRows& rows = parts.sample;
  const Specification& spec = rows.spec();
  Matrix moves(rows.size(), 0);
  if (!spec.intercept) return moves;
  const BlockBuffer sample = subsample(rows.source, enough_rows);
  Derivatives each;
  rows.objective.differentiate(rows.coordinates, sample.block(), parts.point, each);
  const InverseCdf y = InverseCdf::of(each.y.data(), sample.block().weights, sample.rows());
  const double level = spec.loss->properties().level;
  const double count = std::min(parts.weights.effective_rows(), double{enough_rows});
  const double half = z95 * std::sqrt(level * (1 - level) / count);
  double last = undefined;
  for (const double share : {level - half, level, level + half}) {
    const double value = y.quantile(share);
    if (value == std::exchange(last, value)) continue;
    const double below = y.weight_up_to(std::nextafter(value, -infinity));
    const double through = y.weight_up_to(value);
    if (through - below < common * y.total_weight()) continue;
    const double above = y.at_rank(through * (1 + 2 * rank_rounding));
    if (!fits_as_well(parts, value, std::max(above - value, value - y.at_rank(below)))) continue;
    moves.conservativeResize(Eigen::NoChange, moves.cols() + 1);
    moves.rightCols(1) = -parts.point.theta;
    moves(0, moves.cols() - 1) += value;
  }
  return moves;
}

}  // namespace sacpp::detail
