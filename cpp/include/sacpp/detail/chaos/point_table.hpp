#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/bounds_fit.hpp"
#include "sacpp/detail/chaos/stage.hpp"

namespace sacpp::detail {

/// The design points that have a value, oldest first, as a regression wants them. Undersized stages
/// are left out if there are others.
class PointTable {
 public:
  /// The rows of one stage.
  struct Span {
    Index first;
    Index end;
    bool pooled;
    /// Its values have the bias of a sample's own root: they had no forecast to rely on, or a
    /// slope that rests on the sample itself, as a vector's does.
    bool own_roots;
    double linear_range;  ///< Of one of them.
    bool few_events;      ///< As in `has_few_events`.
    double discount = 1;  ///< On its weights.
  };

  std::vector<Span> stages;
  RowMatrix w;
  Array importance;
  Array sample_size;
  Array samples;       ///< Behind each value.
  Array linear_range;  ///< Of one of them, or the stage's if it was not measured.
  PointValues values;
  bool of_chains = false;
  bool undersized = true;
  bool jumps = false;   ///< Many of the latest roots are at jumps.
  double rootless = 0;  ///< The share of the draws, weighed to the law of w, that had no root.

  PointTable() = default;

  /// The values are those at a ball's multiplier `lambda`.
  PointTable(const std::vector<Stage>& all, DrawKind source, double lambda)
      : of_chains(source == DrawKind::chains) {
    const std::vector<const Stage*> used = choose(all, source);
    Index count = 0;
    for (const Stage* stage : used) count += stage->solved();
    if (count == 0) return;
    w.resize(count, used[0]->w.cols());
    for (Array* column : {&importance, &sample_size, &samples, &linear_range})
      column->resize(count);
    values.reset(count, used[0]->values.entries());
    double failed = 0;
    double tried = 0;
    std::vector<double> changes;
    for (const Stage* stage : used) {
      if (append(*stage)) changes.push_back(lambda - multiplier_of(stage->forecast.ridge));
      if (stage->pooled) continue;
      for (Index k = 0; k < stage->count(); ++k) {
        const DesignPoint& point = stage->points[k];
        if (point.taken < point.sample_size) continue;
        const double share = stage->importance[k] * static_cast<double>(stage->sample_size);
        tried += share;
        failed += point.solved == 0 ? share : 0;
      }
      if (stage->finished() >= Stage::least_points) jumps = stage->has_many_jumps();
    }
    rootless = failed > 0 ? failed / tried : 0;
    if (std::count(changes.begin(), changes.end(), 0.0) < length(changes))
      move_multipliers(changes);
  }

  Index rows() const { return w.rows(); }
  double draws(Index row) const { return sample_size[row] * samples[row]; }

 private:
  /// A stage that only seems large enough has drawn too few of its large values, and is biased. So
  /// the latest stage says what size will do, since a linear range grows as its root.
  std::vector<const Stage*> choose(const std::vector<Stage>& all, DrawKind source) {
    constexpr Count outgrown_ratio = 3;  // Of sample sizes. Less would drop more of the draws.
    // Pooled stages with this share of the draws only slow the fit.
    constexpr double slight = 0.04;
    double least_size = -1;
    double mixed_at = 0;  // The size that the stage before called for, if its chains had mixed.
    double draws = 0;
    for (const Stage& stage : all) {
      draws += static_cast<double>(stage.taken());
      if (stage.pooled || stage.finished() < Stage::least_points) continue;
      least_size = static_cast<double>(stage.sample_size) *
                   std::pow(Stage::least_range / stage.linear_range(source), 2);
      // One long excursion makes a few chains seem slow, so the stage before has an equal say.
      const double before =
          std::exchange(mixed_at, of_chains && !stage.is_undersized(source) ? least_size : 0);
      if (before > 0) least_size = std::sqrt(least_size * before);
    }
    std::vector<const Stage*> used;
    for (const Stage& stage : all) {
      // A small sample may end at the wrong jump, with no variance to show it.
      const bool outgrown =
          stage.pooled ? static_cast<double>(stage.draws_before + stage.draws()) < slight * draws
                       : static_cast<double>(stage.sample_size) < least_size ||
                             (outgrown_ratio * stage.sample_size < all.back().sample_size &&
                              stage.has_uncertain_jumps());
      const bool vouched = stage.pooled || least_size >= 0 || !used.empty();
      // Chains seem slow when they have made long excursions, so to drop those would bias the rest.
      const bool will_do = of_chains || !stage.is_undersized(source);
      if (stage.values.rows() > 0 && vouched && !outgrown && will_do) used.push_back(&stage);
    }
    undersized = used.empty();
    Index points = 0;
    for (auto stage = all.rbegin(); undersized && stage != all.rend(); ++stage) {
      if (stage->solved() > 0) used.insert(used.begin(), &*stage);
      points += stage->solved();
      if (points >= Stage::least_points / 2 && !stage->pooled) break;
    }
    return used;
  }

  /// With under 36 events in an inner sample, a Newton step along an indicator spans so much of a
  /// curved tail that it falls short, and keeps part of the forecast's error. The sample's own root
  /// is then the better value. A smooth field has a precise slope however few its events.
  bool has_few_events(const Stage& stage, double range) const {
    constexpr double least_range = 6;  // The root of the events, as in `FieldSlope::linear_range`.
    constexpr double precise = 100;    // The effective size of a slope that is known to 10%.
    Index rough = 0;
    for (Index k = 0; k < stage.count(); ++k)
      rough += stage.points[k].solved > 0 && stage.values.slope_size(k, 0) < precise ? 1 : 0;
    return !of_chains && !stage.pooled && range < least_range && 2 * rough > stage.solved();
  }

  /// False if the stage has no value.
  bool append(const Stage& stage) {
    constexpr double least_range = 1;  // One event: a smaller sample has no greater bias.
    const Index first = stages.empty() ? 0 : stages.back().end;
    const double median_range = stage.linear_range(0.5);
    Index row = first;
    for (Index k = 0; k < stage.count(); ++k) {
      if (stage.points[k].solved == 0) continue;
      copy_rows(stage.w, k, w, row);
      values.copy_row(stage.values, k, row);
      importance[row] = stage.importance[k];
      sample_size[row] = static_cast<double>(stage.points[k].sample_size);
      const double range = stage.points[k].linear_range;
      linear_range[row] = range < 0 || stage.pooled ? median_range : std::max(range, least_range);
      samples[row++] = static_cast<double>(stage.points[k].solved);
    }
    if (row > first)
      stages.push_back({first, row, stage.pooled,
                        !stage.pooled && (!stage.forecast.is_reliable || values.entries() > 1),
                        median_range, has_few_events(stage, median_range)});
    return row > first;
  }

  /// A stage that must move far counts as if the error of its move, beyond the least, were more
  /// noise.
  void move_multipliers(const std::vector<double>& changes) {
    constexpr double least_discount = 1e-12;
    std::vector<double> errors(stages.size()), noise(stages.size());
    for (std::size_t s = 0; s < stages.size(); ++s) {
      const auto count = static_cast<double>(stages[s].end - stages[s].first);
      for (Index i = stages[s].first; i < stages[s].end; ++i) {
        errors[s] += std::pow(move_multiplier(values, i, changes[s]), 2) / count;
        for (Index j = 0; j < values.entries(); ++j)
          noise[s] += values.variance(i, j) / samples[i] / count;
      }
    }
    const double least = *std::min_element(errors.begin(), errors.end());
    for (std::size_t s = 0; s < stages.size(); ++s) {
      if (!(errors[s] > least)) continue;
      stages[s].discount = std::max(noise[s] / (noise[s] + errors[s] - least), least_discount);
    }
  }
};

}  // namespace sacpp::detail
