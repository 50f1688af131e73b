#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "sacpp/detail/chaos/entry_fit.hpp"

namespace sacpp::detail {

/// theta(w), its noise and its slope, as all the stages so far show them.
class StagedFit {
 public:
  /// `fixed`: the terms to fit, if they are not to be chosen.
  StagedFit(const LearnerSetup& setup, const std::vector<Stage>& stages,
            const std::vector<WarmStart>& starts, DrawKind source, Terms fixed)
      : setup_(setup),
        stages_(stages),
        values_(setup.inputs),
        fixed_(std::move(fixed)),
        source_(source) {
    const Ball* ball = setup.ball();
    for (const Stage& stage : stages) {
      if (ball != nullptr && stage.values.rows() > 0) lambda_ = multiplier_of(stage.forecast.ridge);
    }
    for (int step = 1;; ++step) {
      fit_entries(starts);
      if (ball == nullptr || empty() || step == most_multiplier_steps) break;
      double squares = 0;
      for (const auto& entry : entries_) squares += entry->series().squared_norm();
      const double norm = std::sqrt(squares);
      if (meets_radius(lambda_, norm, ball->radius())) break;
      lambda_ = next_multiplier(table_.values, table_.importance, lambda_, norm, ball->radius());
    }
  }

  StagedFit(const StagedFit&) = delete;
  StagedFit& operator=(const StagedFit&) = delete;

  bool empty() const { return table_.rows() == 0; }
  bool ball_is_active() const { return lambda_ > 0; }

  std::vector<WarmStart> warm_starts() const {
    std::vector<WarmStart> all(entries_.size());
    for (Index j = 0; j < length(all); ++j) all[j] = entries_[j]->warm_start();
    return all;
  }

  ScaleModel slope(Index j) const {
    return {setup_.inputs, table_.w, table_.importance, column_of(table_.values.slope, j),
            column_of(table_.values.slope_size, j)};
  }

  /// At the rows of w, for a theta of so many entries.
  Forecast forecast(const RowMatrix& w, Index size) const {
    TermValues values(setup_.inputs);
    values.move_to(w);
    Forecast found;
    found.reset(w.rows(), size);
    found.theta = setup_.first_series(size).at(values);
    found.log_slope_variance.setConstant(size, ScaleModel::unreliable);
    if (!empty()) found.ridge = ridge_of(table_.values, lambda_);
    found.is_reliable = !table_.undersized && !table_.jumps &&
                        (setup_.options.noise > 0 || !table_.stages.back().few_events);
    for (Index j = 0; j < length(entries_); ++j) {
      set_column(found.theta, j, entries_[j]->series().at(values).data());
      const Array variance = entries_[j]->variance().at(values);
      for (Index i = 0; i < w.rows(); ++i) found.deviation(i, j) = std::sqrt(variance[i]);
      if (table_.undersized) continue;
      const ScaleModel model = slope(j);
      set_column(found.slope, j, model.at(values).data());
      found.log_slope_variance[j] = model.log_variance();
    }
    if (!empty() && is_bounded(setup_.box())) {
      found.margin = expected_margins(setup_.inputs, table_.w, table_.importance,
                                      table_.sample_size, table_.values, values);
    }
    return found;
  }

  /// `tails` are those of the draws. `chain_budget` is what chains would need to mix.
  std::vector<FittedEntry> results(const std::vector<Tails>& tails, Count chain_budget) const {
    const std::string common = why_errors_are_unknown(chain_budget);
    std::vector<FittedEntry> all(entries_.size());
    for (Index j = 0; j < length(all); ++j) {
      // The skewness of a mean falls as the root of its draws, of which the tails saw a share.
      const double seen = tails.empty() ? 0 : std::min(tails[j].count() / draws(), 1.0);
      FittedEntry& entry = all[j] =
          entries_[j]->result(seen > 0 ? std::abs(tails[j].skewness()) * std::sqrt(seen) : 0);
      entry.warning = common.empty() ? why_not_normal(j, tails) : common;
      if (!entry.warning.empty()) {
        entry.lack_of_fit = infinity;
      } else if (fixed_.empty()) {
        entry.warning = why_unresolved(entry.series, entries_[j]->warm_start().lack_of_fit,
                                       table_.rows(), setup_.inputs.size() == 1);
      }
    }
    return all;
  }

 private:
  void fit_entries(const std::vector<WarmStart>& starts) {
    table_ = PointTable(stages_, source_, lambda_);
    const bool dependent = source_ == DrawKind::chains || setup_.options.noise > 0;
    entries_.clear();
    if (empty()) return;
    values_.move_to(table_.w);
    for (Index j = 0; j < table_.values.entries(); ++j) {
      entries_.push_back(std::make_unique<EntryFit>(setup_.inputs, table_, values_, j,
                                                    j < length(starts) ? starts[j] : WarmStart(),
                                                    dependent, fixed_));
    }
  }

  double draws() const { return dot(table_.sample_size, table_.samples); }

  std::string why_errors_are_unknown(Count chain_budget) const {
    const bool too_few = table_.undersized || table_.rows() < Stage::least_points ||
                         length(entries_[0]->series().terms) < length(fixed_);
    if (too_few && source_ == DrawKind::chains) {
      Count taken = 0;
      for (const Stage& stage : stages_) taken += stage.taken();
      return message(
          "too few draws for the chains to mix at every w: run the learner to about ",
          static_cast<Count>(two_digits(static_cast<double>(std::max(chain_budget, 4 * taken)))),
          " draws, or more if it warns again");
    }
    const bool has_events = std::any_of(stages_.begin(), stages_.end(), [&](const Stage& stage) {
      return stage.linear_range(1.0) >= Stage::least_range;
    });
    if (table_.rootless > most_rootless && has_events) {
      return message("the field has no root at about ", std::round(100 * table_.rootless),
                     "% of the values of w tried");
    }
    if (!too_few) return {};
    return "too few draws to resolve theta(w): run the learner for longer. If this stays, the mean "
           "field may be flat at its root, or never reach zero";
  }

  /// Why the central limit theorem may fail for one entry, if so.
  std::string why_not_normal(Index j, const std::vector<Tails>& tails) const {
    // A box that holds the entry at some w leaves it no noise there, and no event is rare for that.
    const bool held = is_bounded(setup_.box()) && least_of(column_of(table_.values.margin, j)) < 0;
    const double events = shows_nothing(j) ? 0 : entries_[j]->events();
    const std::string heavy = tails.empty() ? std::string() : why_too_heavy(tails[j]);
    return heavy.empty() && events < least_events && !held ? too_rare(events, draws()) : heavy;
  }

  /// Whether the draws all gave an entry one value, with no jump to hold it there.
  bool shows_nothing(Index j) const {
    const PointValues& found = table_.values;
    if (source_ == DrawKind::none || table_.jumps || most_of(column_of(found.variance, j)) > 0)
      return false;
    const Array value = column_of(found.value, j);
    return most_of(value) - least_of(value) <= 1e-12 * std::abs(value[0]) + 1e-100;
  }

  const LearnerSetup& setup_;
  const std::vector<Stage>& stages_;
  PointTable table_;
  TermValues values_;
  Terms fixed_;
  DrawKind source_;
  double lambda_ = 0;  ///< A ball's multiplier.
  std::vector<std::unique_ptr<EntryFit>> entries_;
};

}  // namespace sacpp::detail
