#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/term_pool.hpp"

namespace sacpp::detail {

/// The fit of a table's values, where each is dear and time is not. It starts from the terms of a
/// `SparseFit`, and goes on to the posterior mean under a `TermPrior`. With n values,
///
///   c = G^-1 X'y / n,    G = X'X / n + diag(s / lambda_k),
///
/// where the noise s is the residual variance over n. The prior, the terms and the fit are found in
/// turn. It may hold more terms than there are values.
class PosteriorFit {
 public:
  PosteriorFit(const Inputs& inputs, TermValues& values, const Array& y, const Array& weights,
               bool noisy)
      : values_(values),
        weights_(normalised(weights)),
        pool_(inputs, noisy),
        most_terms_(most_terms(inputs)),
        noisy_(noisy) {
    // A few terms may be nearly exact, where the prior expects many. Their own error is optimistic,
    // so they are kept only if the posterior's very residuals are larger by this factor.
    constexpr double clearly = 10;
    const Terms sparse = select_stepwise(inputs, y);
    standardise(y);
    solve_least_squares(sparse);
    if (is_exact_) return;
    const double sparse_error = variance_ + own_error_;
    iterate();
    if (variance_ < clearly * sparse_error) {
      smooth();
    } else {
      solve_least_squares(sparse);
    }
  }

  Series series() const {
    Series found{fit_->terms(), fit_->coefficients()};
    found.coefficients *= unit_;
    found.coefficients(0, 0) += origin_;
    return found;
  }

  Array residuals() const {
    Array residuals = fit_->residual();
    for (Index i = 0; i < points(); ++i) residuals[i] *= unit_ / fit_->root_weights()[i];
    return residuals;
  }

  bool is_exact() const { return is_exact_; }

  const Array& weights() const { return weights_; }
  double used_dof() const { return dof_; }

  /// The mean square error on a value that was not seen.
  double loo_error() const { return (variance_ + own_error_) * unit_ * unit_; }

  /// The part of the posterior's error over the inputs' law that it does not have at the runs.
  double error_beyond_runs() const {
    return std::max(own_error_ - variance_ * dof_ / count(), 0.0) * unit_ * unit_;
  }

  /// Whether the residuals look like the terms that were left out rather than like noise: the fit
  /// has used a quarter of the values, or the prior expects those terms to leave a quarter as much.
  bool is_short_of_terms() const {
    constexpr double quarter = 0.25;
    return is_exact_ || dof_ > quarter * count() || left_out_ > quarter * count() * noise_;
  }

  /// Of the coefficients, F F', and of the terms left out.
  struct Errors {
    Matrix factor;
    double lack_of_fit;
  };

  /// For values with no noise: the posterior's G^-1, scaled to the fit's own error, and the
  /// residual variance. That scale is uncertain, so it is widened as Student does.
  Errors exact_errors() const {
    // However many the runs, `own_error_` is off by about half, as a variance is on so many.
    constexpr double dof_of_selection = 8;
    Matrix factor = fit_->inverse_root();
    factor *= unit_ * std::sqrt(own_error_ / sum_of_squares(factor)) *
              student_factor(1 / (1 / error_dof_ + 1 / dof_of_selection));
    return {std::move(factor), variance_ * unit_ * unit_};
  }

  /// For noisy values: the sandwich, and the prior's part s G^-1 diag(penalties) G^-1. `more_noise`
  /// is as in `TermRegression`.
  Errors noisy_errors(double more_noise) const {
    const Matrix inverse = fit_->inverse_gram();
    Matrix factor = fit_->error_factor({}, more_noise);
    factor.conservativeResize(fit_->size(), 2 * fit_->size());
    for (Index k = 0; k < fit_->size(); ++k) {
      for (Index i = 0; i < fit_->size(); ++i)
        factor(i, fit_->size() + k) = inverse(i, k) * std::sqrt(noise_ * penalties_[k]);
    }
    factor *= unit_;
    return {std::move(factor), std::min(left_out_, count() * noise_) * unit_ * unit_};
  }

 private:
  static constexpr int later_steps = 3;  ///< Of `TermPrior::learn`, once it has left its guesses.

  Index points() const { return weights_.size(); }
  double count() const { return static_cast<double>(points()); }
  double spare() const { return std::max(count() - dof_, 1.0); }
  static double sum_of_squares(const Matrix& m) { return kernel.dot(m.data(), m.data(), m.size()); }

  /// More terms are more accurate, for a time that grows as their square. Each input has room for
  /// one more. Their values take at most 512 MB.
  Index most_terms(const Inputs& inputs) const {
    constexpr Index most = 900;
    return std::min(most + inputs.size(), (Index{1} << 26) / points());
  }

  Terms select_stepwise(const Inputs& inputs, const Array& y) {
    SparseFit::Settings settings;
    settings.noise = 0;
    settings.most_terms = std::min(settings.most_terms, most_terms_);
    const SparseFit fit(inputs, values_, y, weights_, Array::Constant(y.size(), 1), {}, settings);
    is_exact_ = fit.is_exact();
    return fit.terms();
  }

  /// Keeps y with mean 0 and variance 1.
  void standardise(const Array& y) {
    y_ = y;
    for (double& value : y_) value -= y[0];
    const double mean = dot(weights_, y_);
    origin_ = y[0] + mean;
    unit_ = std::max(most_of(y_) - mean, mean - least_of(y_));
    if (unit_ == 0) return;
    double variance = 0;
    for (Index i = 0; i < points(); ++i) {
      y_[i] = (y_[i] - mean) / unit_;
      variance += weights_[i] * y_[i] * y_[i];
    }
    for (double& value : y_) value /= std::sqrt(variance);
    unit_ *= std::sqrt(variance);
  }

  void solve_least_squares(const Terms& terms) {
    fit_.emplace(values_, y_, weights_);
    penalties_.assign(terms.size(), 0);
    fit_->exchange({}, terms, penalties_);
    fit_->refine(penalties_);
    dof_ = static_cast<double>(fit_->size());
    noise_ = residual_noise();
    left_out_ = 0;
    measure_error();
  }

  double residual_noise() const {
    return (dot(fit_->residual(), fit_->residual()) + epsilon * epsilon) / spare();
  }

  /// Learns the prior and fits under it, in turn.
  void iterate() {
    // Empirical. More rounds gain accuracy slowly. Noise hides what they would find.
    const int least_rounds = noisy_ ? 2 : 6;
    constexpr int most_rounds = 20;
    constexpr double gain = 3;      // Rounds go on while each divides the noise by so much.
    constexpr int first_steps = 8;  // Of `TermPrior::learn`, which starts from its guesses.
    // Shrinkage adds about one noise a term to the residuals' squares. With several times that, the
    // prior has yet to let in terms that the stepwise fit showed.
    constexpr double squares_a_term = 4;
    const double attainable = noise_ * (1 + squares_a_term * dof_ / count());
    for (Index k = 1; k < fit_->size(); ++k) {
      active_.push_back(pool_.size());
      pool_.offer(fit_->terms()[k]);
      pool_.set_evidence(active_.back(), {fit_->coefficients()[k], noise_ * count() / spare()});
    }
    pool_.offer_lowest();
    score_others(0);
    for (int round = 1;; ++round) {
      poll_interrupt();
      pool_.learn(round == 1 ? first_steps : later_steps);
      const Index known = pool_.size();
      pool_.widen(noise_);
      score_others(known);
      const double before = noise_;
      const double conditioned = solve_likeliest();
      noise_ = residual_noise();
      left_out_ = score_others(0);
      // A fit can hide the terms left out from its residuals, and would go on to interpolate. So
      // the noise stops at a share of what the prior expects of them. More keeps a sparse model
      // from being found.
      constexpr double trusted = 0.2;
      noise_ = std::max({noise_, std::min(trusted * left_out_ / count(), before), conditioned});
      const bool gains = gain * noise_ < before || (noise_ > attainable && noise_ < before);
      if (round == most_rounds || (round >= least_rounds && !gains)) break;
    }
    measure_error();
  }

  /// The likeliest noise fits the runs best. If the coefficients decay slowly on an unbounded
  /// input, that fit is wild beyond the runs, and errs far more there than it gains among them. So
  /// larger noises are tried, and the one with the least error over the inputs' law is kept.
  void smooth() {
    constexpr double factor = 8;       // Of the noise. Smaller steps find no better fit.
    constexpr double gain = 0.9;       // A smaller fall in the error may be chance.
    constexpr double accurate = 1e-3;  // Of the variance. Such a fit is not wild anywhere.
    const auto state = [&] { return std::tuple(fit_->terms(), active_, penalties_, noise_, dof_); };
    double least = posterior_error();
    if (!(least > accurate)) return;
    auto best = state();
    // v only grows with the noise, and a noise of 1 shrinks every term away.
    while (variance_ < gain * least && noise_ < 1) {
      poll_interrupt();
      noise_ *= factor;
      solve_likeliest();
      score_others(0);
      pool_.learn(later_steps);
      solve_likeliest();
      measure_error();
      if (posterior_error() < gain * least) least = posterior_error(), best = state();
    }
    Terms terms;
    std::tie(terms, active_, penalties_, noise_, dof_) = std::move(best);
    fit_->exchange({}, terms, penalties_);
    fit_->refine(penalties_);
    measure_error();
  }

  /// v + P, as `measure_error` has them.
  double posterior_error() const {
    return variance_ * (1 + sum_of_squares(fit_->inverse_root()) / count());
  }

  /// Measures the terms outside the fit, from the `first` of the pool on, by the residuals. Those
  /// hold the share 1 - dof / n of each. Returns the sum of their prior variances over the runs.
  double score_others(Index first) {
    std::vector<bool> is_active(pool_.size());
    for (const Index k : active_) is_active[k] = true;
    values_.cover(pool_.terms());
    Array pull = fit_->residual();
    for (Index i = 0; i < points(); ++i) pull[i] *= fit_->root_weights()[i];
    const double share = spare() / count();
    double expected = 0;
    for (Index k = first; k < pool_.size(); ++k) {
      if (is_active[k]) continue;
      pool_.set_evidence(k, {});
      if (pool_.is_faint(k, noise_)) continue;
      const auto [score, norm] = values_.score(pool_.terms()[k], pull, weights_);
      const double seen = norm * share + epsilon;
      pool_.set_evidence(k, {score / seen, noise_ / (seen * share)});
      expected += pool_.prior_variance(k) * std::min(norm, 1.0);
    }
    return expected;
  }

  /// If term k has the posterior mean m and the variance v, it uses g = 1 - v / lambda degrees of
  /// freedom, and its evidence is N(m / g, v / g).
  ///
  /// Returns the least noise for the next fit. Where the runs do not tell the terms apart, G^-1
  /// grows as 1 / s, and rounding would soon decide the fit there.
  double solve_likeliest() {
    constexpr double most_inverse = 1e9;  // Of G^-1's diagonal: `Cholesky` resolves up to 1e12.
    const Index most = std::min(points() + points() / 10, most_terms_);  // More gain little.
    exchange_terms(pool_.likeliest(most, noise_));
    const Vector diagonal = row_squares(fit_->inverse_root());
    dof_ = 1;
    for (Index k = 1; k < fit_->size(); ++k) {
      const double share = std::max(1 - penalties_[k] * diagonal[k], std::sqrt(epsilon));
      pool_.set_evidence(active_[k - 1],
                         {fit_->coefficients()[k] / share, noise_ * diagonal[k] / share});
      dof_ += share;
    }
    return noise_ * most_of(diagonal) / most_inverse;
  }

  /// Fits these terms of the pool. Those that the fit has keep their columns.
  void exchange_terms(const Indices& wanted) {
    std::vector<bool> is_missing(pool_.size());
    for (const Index k : wanted) is_missing[k] = true;
    const Indices before = std::exchange(active_, {});
    Indices kept{0};
    for (Index place = 0; place < length(before); ++place) {
      if (!is_missing[before[place]]) continue;
      is_missing[before[place]] = false;
      kept.push_back(place + 1);
      active_.push_back(before[place]);
    }
    Terms more;
    for (const Index k : wanted) {
      if (is_missing[k]) active_.push_back(k), more.push_back(pool_.terms()[k]);
    }
    penalties_.assign(1, 0);
    for (const Index k : active_)
      penalties_.push_back(std::max(noise_ / pool_.prior_variance(k), Cholesky::gram_tolerance));
    fit_->exchange(kept, more, penalties_);
    fit_->refine(penalties_);
  }

  /// Left out, value i would have the residual u_i = e_i / (1 - h_i), of variance v / (1 - h_i). So
  /// v is the mean of e_i^2 / (1 - h_i). A new value errs by v, and by the fit's own error over the
  /// inputs' law. For noise, that is the posterior's v tr(G^-1) / n.
  ///
  /// With no noise, the residuals are the terms left out. Taken as noise, they would give a fit
  /// with fixed terms and prior the variance v tr(G^-1 X'X G^-1) / n^2. The own error is a multiple
  /// of that, which also holds the shrinkage, and the choice of terms and prior. It is larger where
  /// a few of the u_i carry their sum of squares: the error then lies in corners of the law that
  /// the runs seldom reach. It is never below the posterior's.
  void measure_error() {
    // The multiple is 3.5 (n / dof)^(1/4), for the dof of that sum. Both numbers were measured on
    // the models in bench/, but for the held-out ones.
    constexpr double least_multiple = 3.5;
    constexpr double growth = 0.25;
    constexpr double least_room = 1e-9;  // Of 1 - h_i.
    const Array leverages = fit_->leverages();
    double squares = 0, fourths = 0;
    variance_ = 0;
    for (Index i = 0; i < points(); ++i) {
      const double left_out = fit_->residual()[i] / std::max(1 - leverages[i], least_room);
      const double square = left_out * left_out;
      variance_ += left_out * fit_->residual()[i];
      squares += square, fourths += square * square;
    }
    error_dof_ = fourths > 0 ? std::min(2 * squares * squares / fourths, spare()) : spare();
    const double trace = sum_of_squares(fit_->inverse_root());
    own_error_ = variance_ * trace / count();
    if (noisy_) return;
    const double sampling = variance_ * (trace - prior_trace()) / count();
    const double multiple = least_multiple * std::pow(count() / error_dof_, growth);
    own_error_ = std::max(multiple * sampling, own_error_);
  }

  /// tr(G^-1 diag(penalties) G^-1).
  double prior_trace() const {
    const Vector squares = row_squares(fit_->inverse_gram());
    return kernel.dot(squares.data(), penalties_.data(), squares.size());
  }

  TermValues& values_;
  Array weights_;
  Array y_;  ///< From the origin, in the unit.
  double origin_ = 0;
  double unit_ = 0;
  TermPool pool_;
  Index most_terms_;
  Indices active_;  ///< The places in the pool of the fit's terms, after the constant.
  std::optional<TermRegression> fit_;
  std::vector<double> penalties_;
  double noise_ = 0;  ///< s.
  double dof_ = 0;
  double left_out_ = 0;  ///< The prior variance of the pool's other terms.
  double variance_ = 0;  ///< v.
  double own_error_ = 0;
  double error_dof_ = 0;  ///< Satterthwaite's, of the sum of the u_i^2.
  bool noisy_;
  bool is_exact_ = false;
};

}  // namespace sacpp::detail
