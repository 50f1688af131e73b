#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/inner_solver.hpp"
#include "sacpp/detail/chaos/planner.hpp"
#include "sacpp/detail/chaos/point_matcher.hpp"
#include "sacpp/detail/chaos/staged_fit.hpp"
#include "sacpp/detail/roots/chains.hpp"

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
      points += stage.is_undersized() ? 0 : stage.finished();
      if (stage.solved() > 0 && stage.finished() == stage.count()) latest = &stage;
    }
    if (points < least_points + points_an_input * setup.inputs.size()) return false;
    if (!is_bounded(setup.options.bounds)) return true;
    if (latest == nullptr) return false;
    return setup.ball() != nullptr ? multiplier_of(stages_.back().forecast.ridge) == 0
                                   : !box_is_near(latest->values);
  }

  Count least_size() const { return planner_.least_size(); }

  StagedFit fit(const LearnerSetup& setup) const {
    return {setup, stages_, warm_starts_, source_ == DrawKind::chains || setup.options.noise > 0,
            fixed_terms(setup)};
  }

  /// Plans a stage if no draw is left to hand out. False if more would add nothing.
  bool replenish(const LearnerSetup& setup, const Shape& shape, DrawKind source, Count asked = 0) {
    require(stages_.empty() || source == source_,
            "this learner began with another source of draws");
    source_ = source;
    if (!stages_.empty() && stages_.back().points.back().free() > 0) return true;
    const StagedFit fitted = fit(setup);
    const std::vector<WarmStart> starts = fitted.warm_starts();
    if (source == DrawKind::none && is_exhausted(starts)) return false;
    Stage stage =
        planner_.lay_out({setup, shape, stages_, starts, fixed_terms(setup), source, asked});
    if (samples() > 0) {
      stage.forecast = fitted.forecast(stage.w, shape.theta);
      stage.forecast.samples_seen = samples();
      if (source == DrawKind::draws) planner_.allocate(stage, setup.options.noise > 0);
    }
    warm_starts_ = starts;
    stages_.push_back(std::move(stage));
    return true;
  }

  /// Up to `most` draws of the last stage, after the next `skip`; none if the stage ends first.
  Request request(const LearnerSetup& setup, Count skip, Count most) const {
    const Stage& stage = stages_.back();
    const std::vector<Piece> pieces = upcoming(skip, most);
    Request request;
    for (const Piece& piece : pieces) request.rows += piece.rows;
    request.w.resize(request.rows, stage.w.cols());
    request.uniforms.resize(request.rows, setup.options.noise);
    const QuasiRandom sequence(setup.options.noise);
    Index row = 0;
    for (const Piece& piece : pieces) {
      repeat_row(&stage.w(piece.point, 0), stage.w.cols(), piece.rows, &request.w(row, 0));
      // Each inner sample is one scrambled quasi-random sequence.
      const Count size = stage.points[piece.point].sample_size;
      const std::uint64_t seed =
          stream_seed(setup.options.seed, SeedFamily::noise, stage.draws_before + piece.point);
      for (Index done = 0, rows = 0; setup.options.noise > 0 && done < piece.rows; done += rows) {
        const Count place = piece.first + done;
        rows = static_cast<Index>(std::min<Count>(piece.rows - done, size - place % size));
        sequence.fill(Random(seed, place / size)(), place % size,
                      request.uniforms.middleRows(row + done, rows));
      }
      row += piece.rows;
    }
    return request;
  }

  /// Takes the draws of the next request.
  void absorb(const LearnerSetup& setup, const Shape& shape, const Field& field,
              const Draws& draws) {
    std::vector<Piece> pieces = upcoming(0, draws.rows);
    const double* x = draws.data;
    for (Piece& piece : pieces) {
      piece.x = x;
      x += piece.rows * draws.cols;
    }
    take(setup, shape, field, stages_.back(), pieces);
  }

  /// Marks the next draws as handed out.
  void hand_out(Count rows) {
    for (const Piece& piece : upcoming(0, rows))
      stages_.back().points[piece.point].asked += piece.rows;
  }

  /// Takes draws that were handed out. After an error the state is not whole.
  void tell(const LearnerSetup& setup, const Shape& shape, const Field& field, const RowView& w,
            const Draws& draws) {
    constexpr Index rows_a_call = 1 << 15;  // They stay in the cache.
    const std::vector<PointMatcher::Match> matches = PointMatcher(stages_).match(w);
    RowMatrix gathered(draws.rows, draws.cols);
    double* next = gathered.data();
    std::vector<Piece> pieces;
    Index pending = 0;
    for (std::size_t m = 0; m < matches.size(); ++m) {
      const PointMatcher::Match& match = matches[m];
      Piece piece{match.point, 0, 0, next};
      for (const auto [first, count] : match.rows) {
        next = std::copy_n(draws.data + first * draws.cols, count * draws.cols, next);
        piece.rows += count;
      }
      if (piece.rows > 0) pieces.push_back(piece);
      stages_[match.stage].points[match.point].asked -= piece.rows;
      pending += piece.rows;
      if (pending < rows_a_call && m + 1 < matches.size() && matches[m + 1].stage == match.stage)
        continue;
      take(setup, shape, field, stages_[match.stage], pieces);
      pieces.clear();
      pending = 0;
    }
  }

  /// Runs a chain at each of the next points, within a budget. Returns the draws spent.
  Count run_chains(const LearnerSetup& setup, const Shape& shape, const RootProblem& problem,
                   Count position, Count budget) {
    constexpr Count most_steps = 1 << 22;  // In all, whose H is kept.
    Stage& stage = stages_.back();
    const ChainRun run{stage.sample_size / 3, stage.sample_size,
                       stream_seed(setup.options.seed, SeedFamily::chains, position)};
    // Each sample may need a search, and two more runs for each entry's slope.
    const Count cost = (run.burn_in + run.steps) * (2 + 2 * shape.theta);
    Indices points;
    for (const Piece& piece : upcoming(0, stage.draws())) {
      if (length(points) < budget / cost && (length(points) + 1) * run.steps < most_steps)
        points.push_back(piece.point);
    }
    if (points.empty()) return 0;
    refresh_forecast(setup, shape, stage);
    RowMatrix w(length(points), shape.w);
    for (Index k = 0; k < w.rows(); ++k) copy_rows(stage.w, points[k], w, k);
    const RidgedField field(problem.field, stage.forecast.ridge);
    ChainSample sample(field, *problem.transition, shape,
                       first_states(states_.size() > 0 ? states_ : setup.options.x0, w.rows()), w,
                       run, budget);
    try {
      InnerSolver(setup, sample, points, stage).run();
    } catch (const OutOfDraws&) {
      return sample.spent();
    }
    for (const Index k : points) stage.points[k].taken += stage.sample_size;
    if (stage.linear_range() > 0) states_ = sample.states();
    return sample.spent();
  }

  /// Whether the stored state suits the problem.
  bool fits(const LearnerSetup& setup, const Shape& shape) const {
    for (const WarmStart& start : warm_starts_) {
      if (!are_valid(start.terms, setup.inputs) || length(start.terms) > most_measured_terms)
        return false;
    }
    for (const Stage& stage : stages_) {
      if (!stage.fits(shape)) return false;
      for (const DesignPoint& point : stage.points) {
        const bool whole =
            point.sample_size == stage.sample_size && point.taken % point.sample_size == 0;
        if (source_ == DrawKind::chains && !whole) return false;
      }
    }
    return source_ <= DrawKind::chains && (warm_starts_.empty() || !stages_.empty()) &&
           (states_.size() == 0 || states_.cols() == shape.x) &&
           shape.theta <= most_measured_entries && (shape.theta > 0 || samples() == 0);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("source", source_)("planner", planner_)("stages", stages_)("warm_starts", warm_starts_);
    archive("states", states_);
  }

 private:
  /// Consecutive draws of one point, from its `first`.
  struct Piece {
    Index point;
    Count first;
    Index rows;
    const double* x;
  };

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
    for (const Stage& stage : stages_) {
      for (const DesignPoint& point : stage.points) draws += point.taken;
    }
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

  std::vector<Piece> upcoming(Count skip, Count most) const {
    std::vector<Piece> pieces;
    const Stage& stage = stages_.back();
    for (Index k = 0; k < stage.count() && most > 0; ++k) {
      const DesignPoint& point = stage.points[k];
      const Count skipped = std::min(skip, point.free());
      const Count rows = std::min(point.free() - skipped, most);
      if (rows > 0)
        pieces.push_back(
            {k, point.taken + point.asked + skipped, static_cast<Index>(rows), nullptr});
      skip -= skipped;
      most -= rows;
    }
    return pieces;
  }

  /// A stage that was planned ahead of its draws takes in what has been learnt since.
  void refresh_forecast(const LearnerSetup& setup, const Shape& shape, Stage& stage) {
    const Count seen = stage.forecast.samples_seen;
    if (seen >= 0 && (stage.values.rows() > 0 || seen == samples())) return;
    const StagedFit fitted = fit(setup);
    stage.forecast = fitted.forecast(stage.w, shape.theta);
    stage.forecast.samples_seen = samples();
    warm_starts_ = fitted.warm_starts();
  }

  /// Solves the inner samples that the pieces complete, and keeps the draws that are left over.
  void take(const LearnerSetup& setup, const Shape& shape, const Field& field, Stage& stage,
            const std::vector<Piece>& pieces) {
    const Index stride = shape.stride();
    try {
      solve_samples(setup, shape, field, stage, pieces);
    } catch (...) {
      for (const Piece& piece : pieces) {
        DesignPoint& point = stage.points[piece.point];
        point.waiting.resize(point.taken % point.sample_size * stride);
      }
      // Until a sample is solved the size of theta is open: a mended field may have another.
      if (samples() == 0) stage.forecast = {};
      throw;
    }
    for (const Piece& piece : pieces) {
      DesignPoint& point = stage.points[piece.point];
      point.taken += piece.rows;
      const Count left = point.taken % point.sample_size;
      if (left <= piece.rows) point.waiting = std::vector<double>();
      const double* end = piece.x + piece.rows * stride;
      point.waiting.insert(point.waiting.end(), end - std::min<Count>(left, piece.rows) * stride,
                           end);
    }
  }

  /// An inner sample that was begun earlier is joined in its point's `waiting`.
  void solve_samples(const LearnerSetup& setup, const Shape& shape, const Field& field,
                     Stage& stage, const std::vector<Piece>& pieces) {
    Runs runs;
    Indices points;
    for (const Piece& piece : pieces) {
      DesignPoint& point = stage.points[piece.point];
      const Count size = point.sample_size;
      for (Count end = size - point.taken % size; end <= piece.rows; end += size) {
        const bool split = end < size;
        if (split)
          point.waiting.insert(point.waiting.end(), piece.x, piece.x + end * shape.stride());
        const double* x = split ? point.waiting.data() : piece.x + (end - size) * shape.stride();
        runs.push_back({nullptr, &stage.w(piece.point, 0), x, static_cast<Index>(size)});
        points.push_back(piece.point);
      }
    }
    if (points.empty()) return;
    refresh_forecast(setup, shape, stage);
    const RidgedField ridged(field, stage.forecast.ridge);
    StoredSample sample(ridged, shape, std::move(runs));
    InnerSolver(setup, sample, points, stage).run();
  }

  DrawKind source_ = DrawKind::draws;
  Planner planner_;
  std::vector<Stage> stages_;
  std::vector<WarmStart> warm_starts_;  ///< One for each entry of theta.
  RowMatrix states_;                    ///< Where the last chains ended.
};

}  // namespace sacpp::detail
