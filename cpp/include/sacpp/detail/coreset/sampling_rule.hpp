#pragma once

#include <cmath>

#include "sacpp/detail/coreset/thinning.hpp"
#include "sacpp/detail/objective/leverage.hpp"
#include "sacpp/detail/objective/problem.hpp"

namespace sacpp::detail {

/// An expansion point, and the probability with which each row is kept there:
///
///   p_i = min(1, factor * w_i * leverage_i * (least_score + score_i / mean score)).
///
/// The score is the objective's. A location's rows all have a leverage of 1.
class SamplingRule {
 public:
  SamplingRule() = default;

  /// Sets the factor so that about `keep` of the problem's rows, a reservoir's pages, are kept.
  SamplingRule(const Problem& problem, ExpansionPoint point, Index keep)
      : coordinates_(problem.coordinates), point_(std::move(point)) {
    const Objective& objective = problem.objective;
    if (objective.spec().is_regression()) leverage_ = problem.leverage();
    if (objective.kind() == Objective::Kind::smooth &&
        objective.spec().loss->properties().free_dispersion) {
      measure_dispersion(problem);
    }
    Array leverages(problem.source.rows());
    Array scores(problem.source.rows());
    struct ScoreSum {
      double sum = 0;
      Scratch<Thinning> work;
      void merge(const ScoreSum& other) { sum += other.sum; }
    };
    const auto add = [&](ScoreSum& total, const Block& block, Index number) {
      const Index first = number * block_rows(block.cols());
      measure(objective, block, total.work);
      total.sum += block.weighted_sum(total.work.scores.data());
      block.weigh(total.work.probabilities);
      std::copy_n(total.work.probabilities.data(), block.rows(), &leverages[first]);
      std::copy_n(total.work.scores.data(), block.rows(), &scores[first]);
    };
    constexpr double perfect_fit = 1e-30;  // Scores that are all rounding must not count.
    mean_score_ =
        std::max(problem.source.reduce(ScoreSum(), add).sum / problem.weight, perfect_fit);
    // Least squares has no unit of its own, but that of its residuals.
    if (objective.kind() == Objective::Kind::quadratic)
      point_.trust_radius = std::sqrt(mean_score_);
    apply_scores(1, scores, leverages);
    factor_ = factor_keeping(leverages, static_cast<double>(keep));
  }

  const Coordinates& coordinates() const { return coordinates_; }
  const ExpansionPoint& point() const { return point_; }

  /// Moves the point by a short step, and halves every row's probability.
  void advance(const Vector& step) {
    point_.theta += step;
    factor_ /= 2;
  }

  /// Differentiates the block's rows and gives each its probability, which may be above 1. False if
  /// some are not finite, or lie so far outside the rows seen that the coordinates cannot hold
  /// them, or if they leave the span of those rows.
  bool assess(const Objective& objective, const Block& block, Thinning& out) const {
    measure(objective, block, out);
    apply_scores(factor_, out.scores, out.probabilities);
    // At a kink the score falls as the residual grows, so it does not show a vast one.
    const double residuals = objective.has_kink() ? out.derivatives.residual.abs().sum() : 0;
    const double total = out.probabilities.sum();
    const bool held = total / factor_ + residuals < Standardisation::largest_square &&
                      !leave_the_span(out.probabilities, total);
    block.weigh(out.probabilities);
    return static_cast<double>(keep_new_levels(block, out)) <=
               many * static_cast<double>(block.rows()) &&
           held;
  }

  /// Gives the levels of its layout new ids.
  void renumber(const std::vector<int>& ids, Index count) {
    const Layout& before = *coordinates_.spec().layout;
    auto after = std::make_shared<Layout>(before);
    after->features.assign(count, -1);
    for (Index id = 0; id < Index(ids.size()); ++id)
      after->features[ids[id]] = static_cast<int>(before.feature_of(id));
    coordinates_ = coordinates_.for_rows(std::move(after));
  }

  template <class Archive>
  void serialize(Archive& archive, const Specification& spec) {
    coordinates_.serialize(archive, spec);
    archive("point", point_)("leverage", leverage_)("mean_score", mean_score_)("factor", factor_);
    archive.expect(point_.theta.size() == coordinates_.size() &&
                   leverage_.size() == (spec.is_regression() ? coordinates_.spec().width() : 0));
  }

 private:
  /// Every row keeps some probability, in case the fit moves far from this point.
  static constexpr double least_score = 0.5;
  /// The share of rows that may lie outside the rule's span. So few take long to fill the
  /// reservoir.
  static constexpr double many = 1.0 / 16;

  /// A row of a level that the coordinates lack has no expansion, and is kept. Returns their count.
  Index keep_new_levels(const Block& block, Thinning& out) const {
    const std::vector<int>& rows = out.derivatives.directions.incomplete_rows;
    for (const int i : rows) {
      out.probabilities[i] = 1;
      for (Index k = 0; k < out.derivatives.predictors; ++k)
        out.derivatives.gradient[k * block.rows() + i] = 0;
    }
    return Index(rows.size());
  }

  /// Where y varies little, the curvature would otherwise drown the meat's part of the score.
  void measure_dispersion(const Problem& problem) {
    constexpr Index enough_rows = 2048;
    constexpr double least = 1e-12;  // That of a perfect fit is rounding.
    const BlockBuffer sample = subsample(problem.source, enough_rows);
    Derivatives each;
    problem.objective.differentiate(coordinates_, sample.block(), point_, each);
    Array squares;
    each.information(0, squares);
    const double ratio =
        sample.block().weighted_sum(squares.data()) / each.total_curvature(sample.block());
    point_.dispersion = std::fmax(std::fmin(ratio, 1.0), least);
  }

  /// Writes the rows' scores, and their leverages as the probabilities.
  void measure(const Objective& objective, const Block& block, Thinning& out) const {
    objective.differentiate(coordinates_, block, point_, out.derivatives);
    objective.sampling_scores(out.derivatives, point_, out.scores);
    if (leverage_.size() > 0) {
      leverage_.score(out.derivatives.directions, out.probabilities);
    } else {
      out.probabilities.setOnes(block.rows());
    }
  }

  /// Whether many rows lie in a direction that the rule's rows lacked, as when collinear columns
  /// part. Under this rule all would be kept, and would crowd out the earlier ones.
  bool leave_the_span(const Array& probabilities, double total) const {
    constexpr double vast_leverage = 1e5;  // Far above any that is common within the span.

    const double least = many * static_cast<double>(probabilities.size());
    if (total <= least * vast_leverage * factor_) return false;
    double count = 0;
    for (const double probability : probabilities)
      count += probability > vast_leverage * factor_ ? 1 : 0;
    return count > least;
  }

  void apply_scores(double factor, const Array& scores, Array& leverages) const {
    leverages *= factor * least_score + factor / mean_score_ * scores;
  }

  /// Solves sum min(1, factor * size_i) = keep by Newton's method, which rises to the root.
  static double factor_keeping(const Array& sizes, double keep) {
    constexpr double near_enough = 0.98;
    double factor = keep / sizes.sum();
    for (int step = 0; step < 30; ++step) {
      const double expected = (factor * sizes).min(1.0).sum();
      if (!(expected < near_enough * keep)) break;
      double slope = 0;
      for (const double size : sizes) slope += factor * size < 1 ? size : 0;
      factor += (keep - expected) / slope;
    }
    return factor;
  }

  Coordinates coordinates_;
  ExpansionPoint point_;
  Leverage leverage_;
  double mean_score_ = 1;
  double factor_ = 1;
};

}  // namespace sacpp::detail
