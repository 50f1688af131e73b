#pragma once

#include <algorithm>
#include <cmath>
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
  };

  std::vector<Span> stages;
  RowMatrix w;
  Array importance;
  Array sample_size;
  Array samples;   ///< Behind each value.
  Array discount;  ///< On each weight. Early stages stepped from poor forecasts, and count less.
  PointValues values;
  bool undersized = true;
  bool jumps = false;       ///< Many of the latest roots are at jumps.
  double linear_range = 0;  ///< Of the latest stage.
  double rootless = 0;      ///< The share of the draws that were at points with no root.

  PointTable() = default;

  /// The values are those at a ball's multiplier `lambda`.
  PointTable(const std::vector<Stage>& all, bool quasi_random, double lambda) {
    // Empirical. With a larger share the forecast is not relied on, so points search for their own
    // roots: that costs evaluations, but no Newton step finds a jump.
    constexpr double many_jumps = 0.2;
    const std::vector<const Stage*> used = choose(all);
    Index count = 0;
    for (const Stage* stage : used) count += stage->solved();
    if (count == 0) return;
    w.resize(count, used[0]->w.cols());
    for (Array* column : {&importance, &sample_size, &samples, &discount}) column->resize(count);
    values.reset(count, used[0]->values.entries());
    double failed = 0;
    double tried = 0;
    std::vector<double> changes;
    for (const Stage* stage : used) {
      if (append(*stage, early_discount(*stage, *used.back(), quasi_random))) {
        changes.push_back(lambda - multiplier_of(stage->forecast.ridge));
      }
      failed += static_cast<double>((stage->finished() - stage->solved()) * stage->sample_size);
      tried += static_cast<double>(stage->finished() * stage->sample_size);
      if (stage->finished() >= Stage::least_points) jumps = stage->jump_share() > many_jumps;
    }
    rootless = failed / tried;
    linear_range = used.back()->linear_range();
    if (std::count(changes.begin(), changes.end(), 0.0) < length(changes))
      move_multipliers(changes);
  }

  Index rows() const { return w.rows(); }

 private:
  std::vector<const Stage*> choose(const std::vector<Stage>& all) {
    constexpr Index least_points = 4;    // For a rough fit from undersized stages.
    constexpr Count outgrown_ratio = 3;  // Of sample sizes. Less would drop more of the draws.
    std::vector<const Stage*> used;
    for (const Stage& stage : all) {
      // A small sample may end at the wrong jump, with no variance to show it.
      const bool outgrown = outgrown_ratio * stage.sample_size < all.back().sample_size &&
                            stage.has_uncertain_jumps();
      if (stage.values.rows() > 0 && !stage.is_undersized() && !outgrown) used.push_back(&stage);
    }
    undersized = used.empty();
    for (auto stage = all.rbegin(); undersized && stage != all.rend(); ++stage) {
      if (stage->solved() > 0) used.insert(used.begin(), &*stage);
      if (stage->solved() >= least_points) break;
    }
    return used;
  }

  /// An early stage keeps some bias from its poor forecast. The constants are empirical: a stronger
  /// discount removes more of that bias, and wastes more of the stage's draws.
  static double early_discount(const Stage& stage, const Stage& last, bool quasi_random) {
    // A stage counts half if it ended at this share of the draws before the last stage.
    // Quasi-random draws are precise enough to show a slighter bias.
    constexpr double half_share = 0.04;
    constexpr double quasi_random_half_share = 0.3;
    constexpr double unguided_divisor = 10;  // For a quasi-random stage with no reliable forecast.
    const Count reached = stage.draws_before + stage.draws();
    const double half_at = (quasi_random ? quasi_random_half_share : half_share) *
                           static_cast<double>(last.draws_before);
    const double discount =
        stage.sample_size == 1 ? 1 : 1 / (1 + half_at / static_cast<double>(reached));
    const bool unguided =
        quasi_random && !stage.forecast.is_reliable && reached < last.draws_before;
    return unguided ? discount / unguided_divisor : discount;
  }

  /// False if the stage has no value.
  bool append(const Stage& stage, double own_discount) {
    const Index first = stages.empty() ? 0 : stages.back().end;
    Index row = first;
    for (Index k = 0; k < stage.count(); ++k) {
      if (stage.points[k].solved == 0) continue;
      copy_rows(stage.w, k, w, row);
      values.copy_row(stage.values, k, row);
      importance[row] = stage.importance[k];
      sample_size[row] = static_cast<double>(stage.points[k].sample_size);
      samples[row] = static_cast<double>(stage.points[k].solved);
      discount[row++] = own_discount;
    }
    if (row > first) stages.push_back({first, row});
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
      const double factor = std::max(noise[s] / (noise[s] + errors[s] - least), least_discount);
      for (Index i = stages[s].first; i < stages[s].end; ++i) discount[i] *= factor;
    }
  }
};

}  // namespace sacpp::detail
