#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/assemble.hpp"
#include "sacpp/detail/chaos/chain_stage.hpp"
#include "sacpp/detail/chaos/entrywise.hpp"
#include "sacpp/detail/chaos/failures.hpp"
#include "sacpp/detail/chaos/pieces.hpp"
#include "sacpp/detail/chaos/planner.hpp"
#include "sacpp/detail/chaos/point_matcher.hpp"
#include "sacpp/detail/chaos/pooled_stages.hpp"
#include "sacpp/detail/chaos/staged_fit.hpp"

namespace sacpp::detail {

/// The default method of the learner. Each stage takes inner samples of many draws at some design
/// points. A sample gives a Newton value from the fit so far, which unlike its own root has no
/// bias, and the expansion is the regression of all those values. Memory grows as the logarithm of
/// the draws.
class StagedLearner {
 public:
  /// Whether the slope and the noise are known well enough for another method to go on. Near a
  /// bound, no other method finds the constrained root.
  bool is_ready(const LearnerSetup& setup) const {
    // Empirical. More points model the slope better, and leave the other method fewer draws.
    constexpr Index least_points = 32;
    constexpr Index points_an_input = 4;
    Index points = 0;
    const Stage* latest = nullptr;
    for (const Stage& stage : stages_) {
      if (stage.pooled) continue;
      points += stage.is_undersized(source_) ? 0 : stage.finished();
      if (stage.solved() > 0 && stage.finished() == stage.count()) latest = &stage;
    }
    if (points < least_points + points_an_input * setup.inputs.size()) return false;
    if (!is_bounded(setup.options.bounds)) return true;
    if (latest == nullptr) return false;
    return setup.ball() != nullptr ? multiplier_of(stages_.back().forecast.ridge) == 0
                                   : !box_is_near(latest->values);
  }

  Count least_size() const { return planner_.least_size(); }

  /// Whether each entry of theta is solved alone. The first draws settle that.
  bool solves_apart(const LearnerSetup& setup, const Shape& shape, const Field& field) const {
    if (has_draws()) return apart_ && field.is_entrywise();
    return field.is_entrywise() && shape.theta >= Entrywise::least_entries &&
           setup.options.method == Method::newton && setup.ball() == nullptr;
  }

  StagedFit fit(const LearnerSetup& setup) const {
    return {setup, stages_, warm_starts_, source_, fixed_terms(setup)};
  }

  ChaosExpansion expansion(const LearnerSetup& setup, const Shape& shape) const {
    const Terms fixed = fixed_terms(setup);
    if (apart_)
      return assemble(setup, entries(setup, shape).results(fixed, warm_starts_, tails_), fixed);
    const StagedFit fitted = fit(setup);
    if (fitted.empty()) return without_values(setup, shape);
    // The first stage that can be used is the last third of a run, or less.
    const Count budget = 3 * Stage::least_points * chains_.cost(planner_.least_size(), shape);
    return assemble(setup, fitted.results(tails_, budget), fixed);
  }

  /// Brings the values of the pooled stages up to date. Their draws are let go once all are there.
  void solve_kept_draws(const LearnerSetup& setup, const Shape& shape, const Field& field) {
    Count kept = 0;
    for (const Stage& stage : stages_) kept += stage.keeps_draws ? stage.taken() : 0;
    if (kept == 0) return;
    if (kept != kept_solved_ && shape.controls == 0) {
      if (apart_) {
        entries(setup, shape).solve_kept(field, fixed_terms(setup), stages_, warm_starts_, tails_);
      } else {
        solve_pooled(setup, shape, field, fixed_terms(setup), stages_, warm_starts_, tails_);
      }
    }
    kept_solved_ = kept;
    const auto awaits = [](const Stage& stage) { return stage.pooled && !stage.is_complete(); };
    if (Planner::pools(setup, shape, stages_, source_) ||
        std::any_of(stages_.begin(), stages_.end(), awaits))
      return;
    for (Stage& stage : stages_) {
      if (!std::exchange(stage.keeps_draws, false)) continue;
      for (DesignPoint& point : stage.points) point.waiting = std::vector<double>();
    }
  }

  /// Whether the next stage is the first to need the values of the pooled ones.
  bool ends_pooling(const LearnerSetup& setup, const Shape& shape) const {
    return !stages_.empty() && stages_.back().keeps_draws &&
           stages_.back().points.back().free() == 0 &&
           !Planner::pools(setup, shape, stages_, source_);
  }

  /// Plans a stage if no draw is left to hand out. False if more would add nothing.
  bool replenish(const LearnerSetup& setup, const Shape& shape, DrawKind source, Count asked = 0) {
    require(stages_.empty() || source == source_,
            "this learner began with another source of draws");
    source_ = source;
    if (!stages_.empty() && stages_.back().points.back().free() > 0) return true;
    // The fits of many entries are not kept at once, so their plan rests on those of the last
    // stage.
    const bool pooled = Planner::pools(setup, shape, stages_, source);
    std::optional<StagedFit> fitted;
    if (!pooled && !apart_)
      fitted.emplace(setup, stages_, warm_starts_, source_, fixed_terms(setup));
    std::vector<WarmStart> starts = fitted ? fitted->warm_starts() : warm_starts_;
    if (source == DrawKind::none && is_exhausted(starts)) return false;
    const std::vector<WarmStart> none;
    Stage stage = planner_.lay_out(
        {setup, shape, stages_, pooled ? none : starts, fixed_terms(setup), source, asked, apart_});
    if (stage.count() > length(stage.points)) {
      stage.forecast = fitted->forecast(stage.w, shape.theta);
      Planner::thin(stage);
    }
    if (!pooled && samples() > 0) {
      stage.forecast = fitted ? fitted->forecast(stage.w, shape.theta)
                              : entries(setup, shape).forecast(fixed_terms(setup), stage.w, starts);
      stage.forecast.samples_seen = samples();
      if (source == DrawKind::draws && !stages_.back().has_many_jumps())
        planner_.allocate(stage, setup.options.noise > 0);
    }
    warm_starts_ = std::move(starts);
    stages_.push_back(std::move(stage));
    return true;
  }

  /// Up to `most` draws of the last stage, after the next `skip`; none if the stage ends first.
  Request request(const LearnerSetup& setup, Count skip, Count most) const {
    return request_for(setup.options, stages_.back(), upcoming(stages_.back(), skip, most));
  }

  /// Takes the draws of the next request. If some failed, `successes` are the others.
  void absorb(const LearnerSetup& setup, const Shape& shape, const Field& field, const Draws& draws,
              const Draws& successes) {
    take(setup, shape, field, stages_.back(), answered(stages_.back(), draws, successes));
  }

  /// Marks the next draws as handed out.
  void hand_out(Count rows) {
    for (const Piece& piece : upcoming(stages_.back(), 0, rows))
      stages_.back().points[piece.point].asked += piece.rows;
  }

  /// Takes draws that were handed out, of which some may have failed. After an error the state is
  /// not whole.
  void tell(const LearnerSetup& setup, const Shape& shape, const Field& field, const RowView& w,
            const Draws& draws, bool any_failed) {
    constexpr Index rows_a_call = 1 << 15;  // They stay in the cache.
    const std::vector<PointMatcher::Match> matches = PointMatcher(stages_).match(w);
    RowMatrix gathered(draws.rows, draws.cols);
    double* next = gathered.data();
    Pieces pieces;
    Index pending = 0;
    for (std::size_t m = 0; m < matches.size(); ++m) {
      const PointMatcher::Match& match = matches[m];
      Piece piece{match.point, 0, 0, next};
      for (const auto [first, count] : match.rows) {
        const double* before = next;
        next = any_failed ? copy_successes(draws, first, count, next)
                          : std::copy_n(draws.data + first * draws.cols, count * draws.cols, next);
        const Index kept = any_failed ? (next - before) / draws.cols : count;
        piece.rows += kept;
        piece.lost += count - kept;
      }
      if (piece.rows + piece.lost > 0) pieces.push_back(piece);
      stages_[match.stage].points[match.point].asked -= piece.rows + piece.lost;
      pending += piece.rows;
      if (pending < rows_a_call && m + 1 < matches.size() && matches[m + 1].stage == match.stage)
        continue;
      take(setup, shape, field, stages_[match.stage], pieces);
      pieces.clear();
      pending = 0;
    }
    solve_kept_draws(setup, shape, field);
  }

  /// Runs a chain at each of the next points, within a budget. Returns the draws spent.
  Count run_chains(const LearnerSetup& setup, const Shape& shape, const RootProblem& problem,
                   Count position, Count budget) {
    constexpr Count most_values = 1 << 22;  // Of the steps that are kept at once.
    Stage& stage = stages_.back();
    const Count kept = stage.sample_size * (chains_.moved ? 1 : shape.x);
    const Count most = std::min(budget / chains_.cost(stage.sample_size, shape),
                                std::max<Count>(most_values / kept, 1));
    Indices points;
    for (const Piece& piece : upcoming(stage, 0, stage.draws())) {
      if (length(points) < most) points.push_back(piece.point);
    }
    if (points.empty()) return 0;
    refresh_forecast(setup, shape, stage);
    return chains_.run(setup, shape, problem, points,
                       stream_seed(setup.options.seed, SeedFamily::chains, position), budget,
                       stage);
  }

  /// Whether the stored state suits the problem.
  bool fits(const LearnerSetup& setup, const Shape& shape) const {
    for (const WarmStart& start : warm_starts_) {
      if (!are_valid(start.terms, setup.inputs) || length(start.terms) > most_measured_terms)
        return false;
    }
    for (const Stage& stage : stages_) {
      if (!stage.fits(shape)) return false;
      const Forecast& forecast = stage.forecast;
      if (apart_ &&
          (!stage.by_entry.fit(stage.values) ||
           (forecast.samples_seen >= 0 && forecast.reliable_entries.size() != shape.theta)))
        return false;
      for (const DesignPoint& point : stage.points) {
        const bool whole =
            point.sample_size == stage.sample_size && point.taken % point.sample_size == 0;
        if (source_ == DrawKind::chains && !whole) return false;
      }
    }
    return source_ <= DrawKind::chains && (warm_starts_.empty() || !stages_.empty()) &&
           (only_draw_.empty() || length(only_draw_) == shape.stride()) &&
           (tails_.empty() || length(tails_) == shape.theta) &&
           (chains_.states.size() == 0 || chains_.states.cols() == shape.x) &&
           (apart_ ? shape.theta == shape.x && shape.x > 0 && source_ == DrawKind::draws &&
                         setup.options.method == Method::newton && setup.ball() == nullptr
                   : shape.theta <= most_measured_entries) &&
           (shape.theta > 0 || samples() == 0);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("source", source_)("planner", planner_)("stages", stages_)("warm_starts", warm_starts_);
    archive("states", chains_.states).added("chains_moved", chains_.moved);
    archive.added("tails", tails_)
        .added("kept_solved", kept_solved_)
        .added("only_draw", only_draw_)
        .added("apart", apart_);
  }

 private:
  bool has_draws() const {
    return std::any_of(stages_.begin(), stages_.end(),
                       [](const Stage& stage) { return stage.taken() > 0; });
  }

  Entrywise entries(const LearnerSetup& setup, const Shape& shape) const {
    return {setup, shape, stages_.data(), length(stages_)};
  }

  ChaosExpansion without_values(const LearnerSetup& setup, const Shape& shape) const {
    constexpr Count enough_draws = 4096;  // By then the inner samples have grown twice.
    Count draws = 0;
    Index searched = 0;
    for (const Stage& stage : stages_) {
      draws += stage.taken();
      searched += stage.pooled ? 0 : stage.finished();
    }
    const bool all_alike = !only_draw_.empty() && draws > 1;
    require<DivergenceError>(all_alike || draws < enough_draws || searched < Stage::least_points,
                             "the field has no root at any value of w tried, within ", draws,
                             " draws");
    const Index size = shape.theta > 0 ? shape.theta : setup.options.theta0.size();
    ChaosExpansion unknown(setup.inputs, {Term()}, Matrix::Constant(1, size, undefined));
    unknown.warning = all_alike ? too_rare(0, static_cast<double>(draws)) : no_values;
    return unknown;
  }

  /// Notes whether all the draws so far are the same.
  void compare_draws(const Pieces& pieces, Index stride, bool are_first) {
    if (are_first) only_draw_.assign(pieces[0].x, pieces[0].x + stride);
    for (const Piece& piece : pieces) {
      for (Index i = 0; i < piece.rows && !only_draw_.empty(); ++i) {
        if (!std::equal(only_draw_.begin(), only_draw_.end(), piece.x + i * stride))
          only_draw_.clear();
      }
    }
  }

  /// The whole inner samples so far.
  Count samples() const {
    Count total = 0;
    for (const Stage& stage : stages_) {
      for (const DesignPoint& point : stage.points) total += point.taken / point.sample_size;
    }
    return total;
  }

  /// With a growing truncation, t counts the draws. A pilot chooses its terms, unless bounds may
  /// keep it on.
  Terms fixed_terms(const LearnerSetup& setup) const {
    const bool pilot = setup.options.method != Method::newton && !is_bounded(setup.options.bounds);
    if (!setup.truncation || pilot) return {};
    Count draws = 0;
    for (const Stage& stage : stages_) draws += stage.taken();
    const Index count = setup.terms_at(*setup.truncation, std::max<Count>(draws, 1));
    return first_terms(setup.inputs, std::min(count, most_measured_terms));
  }

  /// With no noise, points stop adding anything once the fit is exact on many more than it has
  /// terms, or has some twenty for each term that it can use.
  bool is_exhausted(const std::vector<WarmStart>& starts) const {
    // More would find a narrower feature that the fit has missed, for more calls of the field.
    constexpr Count spare_points = 256;
    constexpr Count points_a_term = 4;
    constexpr Count most_points = 8192;
    const Count points = samples();
    const auto is_exact = [&](const WarmStart& start) {
      return start.lack_of_fit == 0 && points >= spare_points + points_a_term * length(start.terms);
    };
    return points >= most_points ||
           (!starts.empty() && std::all_of(starts.begin(), starts.end(), is_exact));
  }

  /// A stage that was planned ahead of its draws takes in what has been learnt since.
  void refresh_forecast(const LearnerSetup& setup, const Shape& shape, Stage& stage) {
    const Count seen = stage.forecast.samples_seen;
    if (seen >= 0 && (stage.values.rows() > 0 || seen == samples())) return;
    if (apart_) {
      stage.forecast = entries(setup, shape).forecast(fixed_terms(setup), stage.w, warm_starts_);
    } else {
      const StagedFit fitted = fit(setup);
      stage.forecast = fitted.forecast(stage.w, shape.theta);
      warm_starts_ = fitted.warm_starts();
    }
    stage.forecast.samples_seen = samples();
  }

  /// After an error, the stage is as it was.
  void take(const LearnerSetup& setup, const Shape& shape, const Field& field, Stage& stage,
            const Pieces& pieces) {
    const auto has_losses = [&](const Piece& piece) {
      return piece.lost + stage.points[piece.point].lost > 0;
    };
    if (std::none_of(pieces.begin(), pieces.end(), has_losses))
      return take_successes(setup, shape, field, stage, pieces);
    std::vector<DesignPoint> before = stage.points;
    std::vector<std::vector<double>> joined;
    try {
      take_successes(setup, shape, field, stage,
                     without_losses(pieces, shape.stride(), stage, joined));
    } catch (...) {
      stage.points = std::move(before);
      throw;
    }
  }

  /// Solves the inner samples that the pieces complete, and keeps the draws that are left over.
  void take_successes(const LearnerSetup& setup, const Shape& shape, const Field& field,
                      Stage& stage, const Pieces& pieces) {
    const Index stride = shape.stride();
    if (pieces.empty()) return;
    const bool are_first = !has_draws();
    const bool apart = solves_apart(setup, shape, field);
    require(are_first || apart == apart_,
            "this learner began with a built-in Mean or Quantile, and must go on with it");
    apart_ = apart;
    compare_draws(pieces, stride, are_first);
    try {
      if (stage.pooled) return keep(setup, shape, field, stage, pieces);
      solve_kept_draws(setup, shape, field);
      solve_samples(setup, shape, field, stage, completed_by(pieces, stride, stage));
    } catch (...) {
      if (!stage.pooled) take_back(pieces, stride, stage);
      // Until a sample is solved the size of theta is open: a mended field may have another.
      if (samples() == 0) stage.forecast = {};
      apart_ = apart_ && !are_first;
      throw;
    }
    count_in(pieces, stride, stage);
  }

  /// Keeps the draws of a pooled stage. The first ones try the field, so that a fault in it shows
  /// before more draws are spent. An early stage of draws with ties is searched for a jump.
  void keep(const LearnerSetup& setup, const Shape& shape, const Field& field, Stage& stage,
            const Pieces& pieces) {
    constexpr Count early = 512;
    if (samples() == 0)
      require_finite_start(setup, shape, field, stage.w, pieces[0].point, pieces[0].x);
    count_in(pieces, shape.stride(), stage);
    if (!apart_ && stage.draws_before < early && stage.is_complete() &&
        Ties(stages_, shape.stride()).tied > 0 && has_root_at_jump(setup, shape, field, stage))
      stage.points[0].jump_margin = 0;
  }

  void solve_samples(const LearnerSetup& setup, const Shape& shape, const Field& field,
                     Stage& stage, const InnerSamples& samples) {
    if (samples.points.empty()) return;
    refresh_forecast(setup, shape, stage);
    if (apart_)
      return Entrywise(setup, shape, &stage, 1).solve_samples(field, samples, stage, tails_);
    std::vector<Tails> first(tails_.empty() ? shape.theta : 0);
    solve_inner(setup, shape, field, samples, stage, tails_.empty() ? first.data() : tails_.data());
    if (tails_.empty()) tails_ = std::move(first);
  }

  DrawKind source_ = DrawKind::draws;
  bool apart_ = false;
  Planner planner_;
  std::vector<Stage> stages_;
  std::vector<WarmStart> warm_starts_;  ///< One for each entry of theta.
  std::vector<Tails> tails_;            ///< Likewise, once some draws have been looked at.
  Count kept_solved_ = 0;               ///< The kept draws that the pooled values rest on.
  std::vector<double> only_draw_;       ///< Empty once two draws have differed.
  StageChains chains_;
};

}  // namespace sacpp::detail
