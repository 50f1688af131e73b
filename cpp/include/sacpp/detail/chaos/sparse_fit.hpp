#pragma once

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>
#include <vector>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/detail/chaos/frontier.hpp"
#include "sacpp/detail/chaos/term_regression.hpp"

namespace sacpp::detail {

/// The term selection: stepwise regression of noisy values of one function. Terms join from the
/// frontier while they are significant, and leave if they cease to be.
class SparseFit {
 public:
  struct Settings {
    Index most_terms = 400;
    int most_degree = 160;
    /// The weighted mean square residual that noise accounts for. Well above it, the search goes
    /// beyond the frontier.
    double noise = infinity;
    bool fixed = false;  ///< The terms to start from are the only ones.
    bool prunes = true;  ///< Terms that cease to be significant leave.
    bool wary = false;   ///< The values may be far from normal, as those of single draws are.
    /// Terms of like size hide each other in the residuals of few points, so this many may pass on
    /// the sum of their statistics.
    Index most_together = 1;

    /// To fit these terms, or to choose if there are none.
    static Settings for_terms(const Terms& terms) {
      return terms.empty() ? Settings() : Settings{length(terms), 0, infinity, true};
    }
  };

  /// `importance` weighs the points back to the inputs' law. The constant term is always fitted.
  SparseFit(const Inputs& inputs, TermValues& values, const Array& y, const Array& weights,
            const Array& importance, const Terms& start, const Settings& settings)
      : inputs_(inputs),
        values_(values),
        importance_(normalised(importance)),
        regression_(values, standardise(y), normalised(weights)),
        settings_(settings) {
    // At least half of the degrees of freedom are left for the errors, or a third for given terms.
    const Index affordable = settings.fixed ? 2 * y.size() / 3 : y.size() / 2;
    settings_.most_terms = std::max<Index>(std::min(settings.most_terms, affordable), 1);
    regression_.take(regression_.candidates({Term()}), {0});
    // Solving loses up to 11 digits of the variation, and the values carry 30 roundings of their
    // size.
    rounding_ = std::max(1e-22 * rss(), std::pow(30 * epsilon * origin_ / unit_, 2)) + tiny;
    resume(start);
    if (!settings.fixed) search();
    chosen_ = regression_.terms();
  }

  /// The significant terms, to start a later fit from.
  const Terms& chosen() const { return chosen_; }

  const Terms& terms() const { return regression_.terms(); }

  /// Whether the residuals are no more than rounding.
  bool is_exact() const { return rss() <= rounding_; }

  /// One column.
  Matrix coefficients() const {
    Matrix coefficients(regression_.size(), 1);
    for (Index k = 0; k < regression_.size(); ++k)
      coefficients(k, 0) = unit_ * regression_.coefficients()[k];
    coefficients(0, 0) += origin_;
    return coefficients;
  }

  Array residuals() const {
    Array residuals = regression_.residual();
    for (Index i = 0; i < points(); ++i) residuals[i] *= unit_ / regression_.root_weights()[i];
    return residuals;
  }

 protected:
  /// A term outside the fit. Its coefficient would be score / norm.
  struct Scored {
    Term term;
    double score = 0;
    double norm = 1;
  };

  Index points() const { return importance_.size(); }
  double rss() const { return dot(regression_.residual(), regression_.residual()); }
  double dof() const {
    return static_cast<double>(std::max<Index>(points() - regression_.size(), 1));
  }

  /// Of a coefficient whose column has norm 1.
  double variance() const { return (rss() + rounding_) / dof(); }

  Frontier frontier() const { return {terms(), regression_.coefficients(), variance()}; }

  /// A term has mean square 1. If it has far less on the points, they miss where it is large.
  bool is_seen(const Term& term) const {
    // Empirical. Less lets in terms that are wild between the points, and more delays true ones.
    constexpr double least_mean_square = 0.2;
    return values_.score(term, importance_, importance_).second > least_mean_square;
  }

  const Inputs& inputs_;
  TermValues& values_;
  Array importance_;
  double origin_ = 0;
  double unit_ = 1;
  TermRegression regression_;  ///< Of (y - origin) / unit.
  Settings settings_;
  std::vector<Scored> frontier_;

 private:
  static constexpr double tiny = 1e-300;  ///< Keeps a divisor positive.

  /// Sets the origin and the unit that bring y within [-1, 1], and returns y in them.
  Array standardise(Array y) {
    const double first = y[0];
    for (double& value : y) value -= first;
    const double mean = dot(importance_, y);
    origin_ = first + mean;
    unit_ = std::max({most_of(y) - mean, mean - least_of(y), std::sqrt(tiny)});
    for (double& value : y) value = (value - mean) / unit_;
    return y;
  }

  void resume(const Terms& start) {
    // The share of a term's square that the others do not explain.
    constexpr double least_new = 1e-4;
    if (length(start) <= 1) return;
    TermRegression::Candidates offered =
        regression_.candidates(Terms(start.begin() + 1, start.end()));
    Indices taken;
    for (Index k = 0; k < length(offered.terms) && length(taken) + 1 < settings_.most_terms; ++k) {
      if (!(offered.gram(k, k) > least_new * offered.own(k, k))) continue;
      taken.push_back(k);
      offered.eliminate(k);
    }
    regression_.take(offered, taken);
  }

  void search() {
    constexpr int most_rounds = 200;  // Each adds a term or more.
    constexpr Index most_neighbours = 2000;
    // Empirical: the search leaves the frontier if so many points leave 30% more than their noise.
    // Lower limits find isolated terms sooner, and more often score a thousand terms in vain.
    constexpr Index least_points = 32;
    constexpr double excess = 1.3;
    bool may_widen = points() >= least_points;
    bool pruned = !settings_.prunes;
    for (int round = 0; round < most_rounds; ++round) {
      poll_interrupt();
      Terms neighbours = frontier().neighbours(inputs_, settings_.most_degree, most_neighbours);
      threshold_ = std::max(threshold_, threshold(length(neighbours)));
      if (grow(std::move(neighbours), frontier_)) continue;
      if (may_widen && rss() > excess * settings_.noise / (unit_ * unit_)) {
        std::vector<Scored> ignored;
        may_widen = grow(far_terms(), ignored);
        if (may_widen) continue;
      }
      if (std::exchange(pruned, true) || !prune()) return;
    }
    frontier_.clear();
  }

  /// The lowest terms outside the fit.
  Terms far_terms() const {
    constexpr Index most = 1000;
    const Frontier present = frontier();
    Terms far;
    for (Term& term : first_terms(
             inputs_,
             inputs_.size() == 1 ? std::min<Index>(settings_.most_degree, points() / 3) : most)) {
      if (!present.holds(term)) far.push_back(std::move(term));
    }
    return far;
  }

  /// On a squared t statistic. Among so many terms of pure noise, one passes it in about one fit of
  /// a hundred.
  static double threshold(Index candidates) {
    // Each of m passes 2 log(m) + c with probability about exp(-c / 2) / (4 m).
    constexpr double margin = 6;
    return 2 * std::log(static_cast<double>(candidates + 1)) + margin;
  }

  /// Scores the terms, best first, and takes those that are significant. False if none is.
  bool grow(Terms terms, std::vector<Scored>& scored) {
    constexpr double least_new = 1e-3;     // The share of a term's square that the fit leaves.
    constexpr double most_gain = 1e10;     // In one round's residuals: the rest would be rounding.
    constexpr Index least_shortlist = 24;  // A longer one saves rounds, for a larger Gram matrix.
    scored.clear();
    if (terms.empty() || is_exact()) return false;
    const double needed = threshold(length(terms));
    const Index shortlist =
        std::min(std::max(least_shortlist, regression_.size() / 2), length(terms));
    screen(std::move(terms), shortlist, scored);
    Terms best_terms(shortlist);
    for (Index k = 0; k < shortlist; ++k) best_terms[k] = scored[k].term;
    TermRegression::Candidates offered = regression_.candidates(std::move(best_terms));
    std::vector<double> least(shortlist);  // Of a norm. Infinite once the term has been tried.
    for (Index k = 0; k < shortlist; ++k) {
      least[k] = least_new * offered.own(k, k) + tiny;
      scored[k].score = offered.score[k];
      scored[k].norm = std::max(offered.gram(k, k), least[k]);
    }
    Indices taken;
    Index passed = 0;
    double surplus = 0;  // Of the likelihood ratios since then, over what they need.
    const double before = rss();
    for (double left = before; regression_.size() + length(taken) < settings_.most_terms &&
                               left > std::max(rounding_, before / most_gain);) {
      Index best = 0;
      double gain = 0;
      for (Index k = 0; k < shortlist; ++k) {
        const double own = offered.score[k] * offered.score[k] / offered.gram(k, k);
        if (offered.gram(k, k) > least[k] && own > gain) best = k, gain = own;
      }
      // The likelihood ratio -spare * log(1 - gain / left), with Bartlett's correction: the
      // degrees of freedom lose 1 for the new term, and a half more.
      constexpr double lost_dof = 1.5;
      const double spare = dof() - static_cast<double>(length(taken)) - lost_dof;
      if (spare < 1 || !(gain > 0) || length(taken) == passed + settings_.most_together) break;
      least[best] = infinity;
      if (!is_seen(offered.terms[best]) || rests_on_outliers(offered, best)) continue;
      taken.push_back(best);
      offered.eliminate(best);
      surplus -= needed + spare * std::log1p(-std::min(gain / left, 1.0));
      left -= gain;
      if (surplus > 0) passed = length(taken), surplus = 0;
    }
    taken.resize(passed);
    if (!taken.empty()) regression_.take(offered, taken);
    return !taken.empty();
  }

  /// The likelihood ratio takes the residuals e as normal, and so finds a term z for any outlier.
  /// The robust score statistic (sum z e)^2 / sum (z e)^2 is at most the number of points behind
  /// it.
  bool rests_on_outliers(const TermRegression::Candidates& offered, Index k) const {
    constexpr double least_statistic = 4;  // Two standard errors.
    if (!settings_.wary) return false;
    Array pulls = column_of(offered.columns, k);
    for (Index i = 0; i < points(); ++i) pulls[i] *= regression_.residual()[i];
    return std::pow(sum_of(pulls), 2) < least_statistic * dot(pulls, pulls);
  }

  /// If there are more terms than the shortlist, ranks them as if each were orthogonal to the fit.
  void screen(Terms terms, Index shortlist, std::vector<Scored>& scored) {
    scored.reserve(terms.size());
    if (length(terms) == shortlist) {
      for (Term& term : terms) scored.push_back({std::move(term)});
      return;
    }
    values_.cover(terms);
    Array pull = regression_.residual();
    Array weights = regression_.root_weights();
    for (Index i = 0; i < points(); ++i) pull[i] *= weights[i], weights[i] *= weights[i];
    std::vector<double> scores(terms.size()), norms(terms.size()), gains(terms.size());
    for (Index k = 0; k < length(terms); ++k) {
      std::tie(scores[k], norms[k]) = values_.score(terms[k], pull, weights);
      gains[k] = scores[k] * scores[k] / (norms[k] += tiny);
    }
    for (const Index k : largest_first(gains, length(terms))) {
      scored.push_back({std::move(terms[k]), scores[k], norms[k]});
    }
  }

  /// Drops the terms that are no longer significant, the weakest first. The threshold is lower by 1
  /// than that to join, so that a term does not come and go.
  bool prune() {
    const Index size = regression_.size();
    // Sweeping a term out of G^-1 and the coefficients is the elimination that sweeps one in.
    TermRegression::Candidates fit{
        {}, {}, {}, {}, regression_.inverse_gram(), regression_.coefficients()};
    Indices kept = first_indices(size);
    const double needed = (threshold_ - 1) * std::max(variance(), rounding_ / threshold_);
    for (;;) {
      Index weakest = 0;
      double least = needed;
      for (Index place = 1; place < length(kept); ++place) {
        const Index k = kept[place];
        const double loss = fit.score[k] * fit.score[k] / fit.gram(k, k);
        if (loss < least) weakest = place, least = loss;
      }
      if (weakest == 0) break;
      fit.eliminate(kept[weakest]);
      kept.erase(kept.begin() + weakest);
    }
    if (length(kept) < size) regression_.keep(kept);
    return length(kept) < size;
  }

  double rounding_ = 0;   ///< A residual sum of squares that rounding alone could leave.
  double threshold_ = 0;  ///< The highest that a term of the frontier had to pass.
  Terms chosen_;
};

}  // namespace sacpp::detail
