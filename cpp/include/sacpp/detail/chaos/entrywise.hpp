#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/inner_solver.hpp"
#include "sacpp/detail/chaos/pooled_stages.hpp"
#include "sacpp/detail/chaos/staged_fit.hpp"

// Where H_j depends on theta_j and x_j alone, each entry is a scalar problem of its own, and they
// share only their design. Time and memory are then proportional to the entries.

namespace sacpp::detail {

/// The entries of some stages, one at a time, as the scalar problem that the solvers and fits take.
/// `starts` and `tails` have one element for each entry, or none yet.
class Entrywise {
 public:
  /// Fewer are solved together, which costs as little and shows the correlation of their noise.
  static constexpr Index least_entries = 9;

  Entrywise(const LearnerSetup& setup, const Shape& shape, const Stage* stages, Index count)
      : whole_setup_(setup),
        whole_shape_(shape),
        whole_(stages),
        first_(setup.first_series(shape.theta)),
        setup_(setup),
        shape_{1, 1, shape.controls, shape.w} {
    setup_.options.theta0.resize(1);
    for (Index s = 0; s < count; ++s) stages_.push_back(stages[s].design());
  }

  /// As `solve_pooled`. `stages` are those given before.
  void solve_kept(const Field& field, const Terms& fixed, std::vector<Stage>& stages,
                  std::vector<WarmStart>& starts, std::vector<Tails>& tails) {
    starts.resize(entries());
    tails.resize(entries());
    std::vector<double> ranges;
    for (Index j = 0; j < entries(); ++j) {
      move_to(j);
      for (Index s = 0; s < length(stages); ++s) {
        for (Index k = 0; stages[s].keeps_draws && k < stages[s].count(); ++k) {
          const DesignPoint& point = stages[s].points[k];
          gather(point.waiting.data(), point.taken, j, stages_[s].points[k].waiting);
        }
      }
      std::vector<WarmStart> own_start{starts[j]};
      std::vector<Tails> own_tails;
      solve_pooled(setup_, shape_, field, fixed, stages_, own_start, own_tails);
      starts[j] = std::move(own_start[0]);
      tails[j] = own_tails.empty() ? Tails() : std::move(own_tails[0]);
      for (Index s = 0; s < length(stages); ++s) {
        if (stages[s].keeps_draws) store(stages_[s], j, stages[s].values, stages[s].by_entry);
      }
      ranges.push_back(stages_[0].linear_range(0.5));
    }
    const double range = planned_range(ranges);
    for (Stage& stage : stages) {
      for (DesignPoint& point : stage.points) {
        if (stage.keeps_draws && point.taken > 0) point.linear_range = range;
      }
    }
  }

  /// As `solve_inner`, for the one stage given before. After an error that is as it was.
  void solve_samples(const Field& field, const InnerSamples& samples, Stage& stage,
                     std::vector<Tails>& tails) {
    PointValues values = stage.values;
    EntryOutcomes outcomes = stage.by_entry;
    tails.resize(entries());
    InnerSamples own = samples;
    std::vector<std::vector<double>> draws(samples.runs.size());
    std::vector<double> ranges;
    for (Index j = 0; j < entries(); ++j) {
      move_to(j);
      for (Index g = 0; g < length(draws); ++g) {
        gather(samples.runs[g].x, samples.runs[g].rows, j, draws[g]);
        own.runs[g].x = draws[g].data();
      }
      solve_inner(setup_, shape_, field, own, stages_[0], &tails[j]);
      store(stages_[0], j, values, outcomes);
      ranges.push_back(stages_[0].linear_range(0.5));
    }
    stage.values = std::move(values);
    stage.by_entry = std::move(outcomes);
    const double range = planned_range(ranges);
    for (DesignPoint& point : stage.points) point.linear_range = range;
  }

  /// At the rows of w. The starts become those of these fits.
  Forecast forecast(const Terms& fixed, const RowMatrix& w, std::vector<WarmStart>& starts) {
    std::vector<WarmStart> next(entries());
    Forecast found;
    found.reset(w.rows(), entries());
    found.reliable_entries.resize(entries());
    for (Index j = 0; j < entries(); ++j) {
      const StagedFit fitted = fit(j, fixed, starts);
      const Forecast own = fitted.forecast(w, 1);
      found.copy_entry(own, 0, j);
      found.reliable_entries[j] = own.is_reliable ? 1 : 0;
      if (!fitted.empty()) next[j] = fitted.warm_starts()[0];
    }
    starts = std::move(next);
    return found;
  }

  std::vector<FittedEntry> results(const Terms& fixed, const std::vector<WarmStart>& starts,
                                   const std::vector<Tails>& tails) {
    std::vector<FittedEntry> all(entries());
    for (Index j = 0; j < entries(); ++j) {
      const StagedFit fitted = fit(j, fixed, starts);
      all[j] = fitted.empty() ? FittedEntry::unknown(no_values)
                              : fitted.results({tails.empty() ? Tails() : tails[j]}, 0)[0];
      all[j].residuals = {};
    }
    return all;
  }

 private:
  Index entries() const { return whole_shape_.theta; }

  /// The one that sizes the next samples. The least of many is mostly noise, and an entry that no
  /// size suits must not take the others' points.
  static double planned_range(std::vector<double> ranges) {
    const auto decile = ranges.begin() + length(ranges) / 10;
    std::nth_element(ranges.begin(), decile, ranges.end());
    return *decile;
  }

  /// Writes x_j and the control variates of each draw.
  void gather(const double* x, Count rows, Index j, std::vector<double>& out) const {
    out.resize(rows * shape_.stride());
    for (double* own = out.data(); rows-- > 0; x += whole_shape_.stride()) {
      *own++ = x[j];
      own = std::copy_n(x + whole_shape_.x, shape_.controls, own);
    }
  }

  void move_to(Index j) {
    poll_interrupt();
    setup_.options.theta0[0] = first_.coefficients(0, j);
    if (setup_.start) setup_.start->coefficients = first_.coefficients.col(j);
    const auto* box = std::get_if<Box>(&whole_setup_.options.bounds);
    if (box != nullptr && box->low().size() > 1)
      setup_.options.bounds = Box(box->low()[j], box->high()[j]);
    for (Index s = 0; s < length(stages_); ++s) load(whole_[s], j, stages_[s]);
  }

  StagedFit fit(Index j, const Terms& fixed, const std::vector<WarmStart>& starts) {
    move_to(j);
    return {
        setup_, stages_, {j < length(starts) ? starts[j] : WarmStart()}, DrawKind::draws, fixed};
  }

  static void load(const Stage& whole, Index j, Stage& own) {
    if (whole.forecast.samples_seen >= 0) {
      own.forecast.reset(own.count(), 1);
      own.forecast.copy_entry(whole.forecast, j, 0);
      own.forecast.is_reliable = whole.forecast.reliable_entries[j] != 0;
      own.forecast.samples_seen = whole.forecast.samples_seen;
    }
    const EntryOutcomes& outcomes = whole.by_entry;
    const bool any = outcomes.solved.size() > 0;
    own.values.reset(any ? own.count() : 0, 1);
    if (any) own.values.copy_entry(whole.values, j, 0);
    for (Index k = 0; k < own.count(); ++k) {
      DesignPoint& point = own.points[k];
      point.solved = any ? static_cast<Count>(outcomes.solved(k, j)) : 0;
      point.linear_range = any ? outcomes.linear_range(k, j) : -1;
      point.jump_margin = any ? outcomes.jump_margin(k, j) : -1;
    }
  }

  void store(const Stage& own, Index j, PointValues& values, EntryOutcomes& outcomes) const {
    if (outcomes.solved.size() == 0) {
      values.reset(own.count(), entries());
      outcomes.reset(own.count(), entries());
    }
    if (own.values.rows() > 0) values.copy_entry(own.values, 0, j);
    for (Index k = 0; k < own.count(); ++k) {
      outcomes.solved(k, j) = static_cast<double>(own.points[k].solved);
      outcomes.linear_range(k, j) = own.points[k].linear_range;
      outcomes.jump_margin(k, j) = own.points[k].jump_margin;
    }
  }

  const LearnerSetup& whole_setup_;
  Shape whole_shape_;
  const Stage* whole_;
  Series first_;
  // Of the entry at hand.
  LearnerSetup setup_;
  Shape shape_;
  std::vector<Stage> stages_;
};

}  // namespace sacpp::detail
