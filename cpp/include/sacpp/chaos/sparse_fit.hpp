#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "sacpp/chaos/frontier.hpp"
#include "sacpp/chaos/shrinkage.hpp"
#include "sacpp/chaos/term_regression.hpp"
#include "sacpp/core/interrupt.hpp"

namespace sacpp {

/// Regression of noisy values of one function on the terms that they support. Terms join from the
/// frontier while they are significant; the rest of the frontier may then join shrunk.
class SparseFit {
 public:
  struct Settings {
    Index most_terms = 400;
    int most_degree = 160;
    /// The weighted mean square residual that noise accounts for. Well above it, the search goes
    /// beyond the frontier.
    double noise = infinity;
    bool fixed = false;  ///< The terms to start from are the only ones.
  };

  /// `importance` weighs the points back to the inputs' law. The constant term is always fitted.
  SparseFit(const Inputs& inputs, TermValues& values, const Array& y, const Array& weights,
            const Array& importance, const Terms& start, const Settings& settings)
      : inputs_(inputs),
        values_(values),
        importance_(importance / importance.sum()),
        origin_(y[0] + (importance_ * (y - y[0])).sum()),
        unit_(std::max((y - origin_).abs().maxCoeff(), 1e-150)),
        squares_(values, (y - origin_) / unit_, weights / weights.sum()),
        settings_(settings) {
    settings_.most_terms = std::max<Index>(
        std::min(settings.most_terms, settings.fixed ? 2 * y.size() / 3 : y.size() / 2), 1);
    squares_.take(squares_.offer({Term()}), {0});
    rounding_ = std::max(1e-22 * rss(), std::pow(30 * epsilon * origin_ / unit_, 2)) + 1e-300;
    resume(start);
    if (!settings.fixed) search();
    chosen_ = squares_.terms();
  }

  /// The significant terms, to start a later fit from.
  const Terms& chosen() const { return chosen_; }

  const Terms& terms() const { return squares_.terms(); }

  Vector coefficients() const {
    Vector coefficients = unit_ * squares_.coefficients();
    coefficients[0] += origin_;
    return coefficients;
  }

  Array residuals() const { return unit_ * squares_.residual().array() / squares_.root_weights(); }
  Matrix error_factor() const { return unit_ * squares_.error_factor(); }

  /// The terms of the frontier that may matter, and the variance that each leaves.
  const std::vector<std::pair<Term, double>>& doubts() const { return doubts_; }

  /// Lets the frontier in, each term as far as the sizes of its like make it credible.
  void shrink_in() {
    if (settings_.fixed || frontier_.empty() || rss() <= rounding_) return;
    const Index count = length(frontier_);
    const Frontier sizes = frontier();
    const Vector variances = squares_.inverse_gram().diagonal() * variance();
    Array estimate(count + squares_.size());
    Array noise(estimate.size());
    Array guess(estimate.size());
    Index used = 0;
    const auto note = [&](const Term& term, double value, double its_noise) {
      estimate[used] = value, noise[used] = its_noise, guess[used++] = sizes.guess(term);
    };
    for (const Candidate& c : frontier_) note(c.term, c.score / c.norm, variance() / c.norm);
    for (Index k = 0; k < squares_.size(); ++k) {
      if (total_degree(terms()[k]) > 1) note(terms()[k], squares_.coefficients()[k], variances[k]);
    }
    const Shrinkage shrinkage(estimate.head(used), noise.head(used), guess.head(used));
    // The more terms of higher degree there are, the less likely that the series ends with them.
    const double caution =
        1 + 3 * static_cast<double>(used - count) / (static_cast<double>(used - count) + 2);
    Terms weak;
    std::vector<double> penalties;
    const Index room =
        squares_.size() == 1 ? 0 : std::min<Index>(points() / 3 - squares_.size(), 200);
    for (Index k = 0; k < count; ++k) {
      const double factor = shrinkage.factor[k];
      const bool joins = factor > 0.15 && length(weak) < room && is_seen(frontier_[k].term);
      if (joins) weak.push_back(frontier_[k].term);
      if (joins) penalties.push_back(frontier_[k].norm * (1 - factor) / factor);
      double doubt =
          shrinkage.variance[k] + factor * factor * (joins ? -noise[k] : estimate[k] * estimate[k]);
      // Near the noise, the posterior is too sure for the intervals of any one function.
      const double hedge = std::min(1.0, 4 / static_cast<double>(count)) * (1 - factor) * guess[k] /
                           (guess[k] + 10 * noise[k]);
      doubt *= caution;
      doubt += 1 * hedge * std::max(estimate[k] * estimate[k] - 0.5 * noise[k], 0.0);
      if (doubt > 1e-3 * variance()) doubts_.emplace_back(frontier_[k].term, doubt * unit_ * unit_);
    }
    if (weak.empty()) return;
    std::vector<Index> all(weak.size());
    std::iota(all.begin(), all.end(), 0);
    squares_.take(squares_.offer(std::move(weak)), all,
                  Eigen::Map<Vector>(penalties.data(), length(all)));
  }

 private:
  struct Candidate {
    Term term;
    double score = 0;
    double norm = 1;
  };

  Index points() const { return importance_.size(); }
  double rss() const { return squares_.residual().squaredNorm(); }
  double dof() const { return static_cast<double>(std::max<Index>(points() - squares_.size(), 1)); }

  /// Of a coefficient whose column has norm 1.
  double variance() const { return (rss() + rounding_) / dof(); }

  Frontier frontier() const { return {terms(), squares_.coefficients(), variance()}; }

  /// A term has mean square 1. If it has far less on the points, they miss where it is large.
  bool is_seen(const Term& term) {
    values_.write(term, column_);
    return (importance_ * column_.array().square()).sum() > 0.2;
  }

  void resume(const Terms& start) {
    column_.resize(points());
    if (length(start) <= 1) return;
    TermRegression::Offer offer = squares_.offer(Terms(start.begin() + 1, start.end()));
    std::vector<Index> taken;
    for (Index k = 0; k < length(offer.terms) && length(taken) + 1 < settings_.most_terms; ++k) {
      if (!(offer.gram(k, k) > 1e-4 * offer.own(k, k))) continue;
      taken.push_back(k);
      eliminate(offer, k);
    }
    squares_.take(offer, taken);
  }

  /// Projects one term of an offer out of the others.
  static void eliminate(TermRegression::Offer& offer, Index k) {
    const Vector column = offer.gram.col(k);
    const Vector share = column / column[k];
    offer.score -= share * double{offer.score[k]};
    offer.gram.noalias() -= share * column.transpose();
  }

  void search() {
    bool may_widen = points() >= 32;
    bool pruned = false;
    for (int round = 0; round < 200; ++round) {
      poll_interrupt();
      if (grow(frontier().neighbours(inputs_, settings_.most_degree, 2000), frontier_)) continue;
      if (may_widen && rss() > 1.3 * settings_.noise / (unit_ * unit_)) {
        std::vector<Candidate> ignored;
        if ((may_widen = grow(far_terms(), ignored))) continue;
      }
      if (std::exchange(pruned, true) || !prune()) return;
    }
    frontier_.clear();
  }

  Terms far_terms() const {
    Terms far = first_terms(
        inputs_, inputs_.size() == 1 ? std::min<Index>(settings_.most_degree, points() / 3) : 1000);
    const Frontier present = frontier();
    far.erase(
        std::remove_if(far.begin(), far.end(), [&](const Term& t) { return present.holds(t); }),
        far.end());
    return far;
  }

  /// Among so many terms of pure noise, one passes this in about one fit of a hundred.
  static double threshold(Index candidates) {
    return 2 * std::log(static_cast<double>(candidates + 1)) + 6;
  }

  /// Scores the candidates, best first, and takes those that are significant.
  bool grow(Terms terms, std::vector<Candidate>& scored) {
    scored.clear();
    threshold_ = std::max(threshold_, &scored == &frontier_ ? threshold(length(terms)) : 0);
    if (terms.empty() || rss() <= rounding_) return false;
    const double needed = threshold(length(terms));
    const Index shortlist = std::max<Index>(24, squares_.size() / 2);
    scored.reserve(terms.size());
    if (length(terms) > shortlist) {
      screen(terms, &scored == &frontier_ ? length(terms) : shortlist, scored);
    } else {
      for (Term& term : terms) scored.push_back({std::move(term)});
    }
    terms.clear();
    for (Index k = 0; k < std::min(shortlist, length(scored)); ++k) terms.push_back(scored[k].term);
    TermRegression::Offer offer = squares_.offer(std::move(terms));
    const Array least = 1e-3 * offer.own.diagonal().array() + 1e-300;
    for (Index k = 0; k < least.size(); ++k) {
      scored[k].score = offer.score[k];
      scored[k].norm = std::max(offer.gram(k, k), least[k]);
    }
    std::vector<Index> taken;
    Array open = Array::Ones(least.size());
    for (double left = rss();
         squares_.size() + length(taken) < settings_.most_terms && left > rounding_;) {
      const auto norms = offer.gram.diagonal().array();
      Index best = 0;
      const double gain =
          (norms > least).select(open * offer.score.array().square() / norms, 0).maxCoeff(&best);
      const double spare = dof() - static_cast<double>(length(taken)) - 1.5;
      if (!(gain > -left * std::expm1(-needed / spare)) || spare < 1) break;
      open[best] = 0;
      if (!is_seen(offer.terms[best])) continue;
      taken.push_back(best);
      eliminate(offer, best);
      if ((left -= gain) < 1e-10 * rss()) break;  // What is left is lost in rounding.
    }
    if (!taken.empty()) squares_.take(offer, taken);
    return !taken.empty();
  }

  /// Scores each term as if it were orthogonal to the fit, and moves the best `most` to `scored`.
  void screen(Terms& terms, Index most, std::vector<Candidate>& scored) {
    values_.cover(terms);
    const Array pull = squares_.root_weights() * squares_.residual().array();
    const Array weights = squares_.root_weights().square();
    std::vector<std::pair<double, double>> sums(terms.size());
    std::vector<std::pair<double, Index>> ranks(terms.size());
    for (Index k = 0; k < length(terms); ++k) {
      auto& [score, norm] = sums[k] = values_.score(terms[k], pull, weights);
      norm += 1e-300;
      const double gain = score * score / norm;
      ranks[k] = {gain > 0 ? -gain : 0, k};
    }
    std::partial_sort(ranks.begin(), ranks.begin() + most, ranks.end());
    ranks.resize(most);
    for (const auto& [gain, k] : ranks)
      scored.push_back({std::move(terms[k]), sums[k].first, sums[k].second});
  }

  /// Drops the terms that are no longer significant, the weakest first.
  bool prune() {
    Matrix inverse = squares_.inverse_gram();
    Vector coefficients = squares_.coefficients();
    Array kept = Array::Ones(squares_.size());
    const double needed = (threshold_ - 1) * std::max(variance(), rounding_ / threshold_);
    for (;;) {
      Array loss =
          (kept > 0).select(coefficients.array().square() / inverse.diagonal().array(), infinity);
      loss[0] = infinity;
      Index weakest = 0;
      if (!(loss.minCoeff(&weakest) < needed)) break;
      const Vector column = inverse.col(weakest);
      coefficients -= column * (coefficients[weakest] / column[weakest]);
      inverse.noalias() -= column * (column / column[weakest]).transpose();
      kept[weakest] = 0;
    }
    std::vector<Index> places;
    for (Index k = 0; k < kept.size(); ++k) {
      if (kept[k] > 0) places.push_back(k);
    }
    if (length(places) == squares_.size()) return false;
    squares_.keep(places);
    return true;
  }

  const Inputs& inputs_;
  TermValues& values_;
  Array importance_;
  double origin_;
  double unit_;
  TermRegression squares_;
  Settings settings_;
  double rounding_ = 0;  ///< A residual sum of squares that rounding alone could leave.
  double threshold_ = 6;
  Vector column_;
  std::vector<Candidate> frontier_;
  Terms chosen_;
  std::vector<std::pair<Term, double>> doubts_;
};

}  // namespace sacpp
