#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/sparse_fit.hpp"
#include "sacpp/detail/chaos/term_prior.hpp"

namespace sacpp::detail {

/// The fit of a table's values, where each is dear and time is not. It starts from the terms of a
/// `SparseFit`, and goes on to the posterior mean under a `TermPrior`: a ridge regression with the
/// penalty s / lambda_k on term k, where s is the residual variance over the number of values. The
/// prior, the terms and the fit are found in turn. It may hold more terms than there are values.
class PosteriorFit {
 public:
  PosteriorFit(const Inputs& inputs, TermValues& values, const Array& y, const Array& weights,
               bool noisy)
      : inputs_(inputs), values_(values), weights_(normalised(weights)), prior_(noisy) {
    // Empirical. More rounds gain accuracy slowly, and make the leave-one-out error less honest.
    const int least_rounds = noisy ? 2 : 6;
    constexpr int most_rounds = 12;
    constexpr double gain = 3;  // Rounds go on while each divides the residual variance by so much.
    constexpr int first_steps = 8;  // Of `TermPrior::learn`.
    constexpr int later_steps = 3;
    // A few terms may be nearly exact, where the prior expects many. Their own error is the more
    // optimistic, so they are kept only if it is smaller by this factor.
    constexpr double clearly = 10;
    SparseFit::Settings settings;
    settings.noise = 0;
    settings.most_terms = std::min(settings.most_terms, most_terms());
    const SparseFit start(inputs, values, y, weights_, Array::Constant(y.size(), 1), {}, settings);
    standardise(y);
    solve(start.terms(), {});
    const double sparse_error = measure_loo();
    is_exact_ = start.is_exact();
    if (is_exact_) return;
    begin();
    for (int round = 0; round < most_rounds; ++round) {
      const double before = noise_;
      score_others();
      if (round >= least_rounds && gain * noise_ > before) break;
      for (int step = 0; step < (round == 0 ? first_steps : later_steps); ++step)
        prior_.learn(evidence_);
      widen();
      solve_likeliest();
    }
    if (measure_loo() < clearly * sparse_error) return;
    solve(start.terms(), {});
    measure_loo();
    left_out_ = 0;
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

  /// The mean square error on a value that was not seen.
  double loo_error() const { return loo_ * unit_ * unit_; }

  /// Whether the residuals look like the terms that were left out rather than like noise: the fit
  /// has used a quarter of the values, or the prior expects those terms to leave a quarter as much.
  bool is_short_of_terms() const {
    return is_exact_ || 4 * dof_ > count() || 4 * left_out_ > count() * noise_;
  }

  /// Of the coefficients, F F', and of the terms left out.
  struct Errors {
    Matrix factor;
    double lack_of_fit;
  };

  /// For values with no noise: the posterior v G^-1 / n, widened as Student does for the noise in
  /// v, and the residual variance v.
  Errors exact_errors() const {
    Matrix factor = fit_->inverse_root();
    factor *= unit_ * std::sqrt(variance_ / count()) * student_factor(variance_dof_);
    return {std::move(factor), variance_ * unit_ * unit_};
  }

  /// For noisy values: the sandwich, and the prior's part s G^-1 diag(penalties) G^-1. `more_noise`
  /// is as in `TermRegression`.
  Errors noisy_errors(double more_noise) const {
    const Matrix inverse = fit_->inverse_gram();
    Matrix factor = fit_->error_factor({}, more_noise);
    factor.conservativeResize(fit_->size(), fit_->size() + length(penalties_));
    for (Index k = 0; k < length(penalties_); ++k) {
      for (Index i = 0; i < fit_->size(); ++i)
        factor(i, fit_->size() + k) = inverse(i, k) * std::sqrt(noise_ * penalties_[k]);
    }
    factor *= unit_;
    return {std::move(factor), std::min(left_out_, count() * noise_) * unit_ * unit_};
  }

 private:
  Index points() const { return weights_.size(); }
  double count() const { return static_cast<double>(points()); }
  double spare() const { return std::max(count() - dof_, 1.0); }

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

  /// `variances` are the priors of the terms but the constant; with none, it is least squares.
  void solve(Terms terms, const std::vector<double>& variances) {
    constexpr double least_penalty = 1e-12;  // Of a column's square. Less is lost to rounding.
    fit_.emplace(values_, y_, weights_);
    const TermRegression::Candidates offered = fit_->candidates(std::move(terms));
    penalties_.assign(variances.empty() ? 0 : variances.size() + 1, 0);
    for (Index k = 1; k < length(penalties_); ++k)
      penalties_[k] = std::max(noise_ / variances[k - 1], least_penalty * offered.own(k, k));
    fit_->take(offered, first_indices(length(offered.terms)), penalties_);
    fit_->refine(penalties_);
    dof_ = static_cast<double>(fit_->size());
    if (variances.empty()) measure_noise();
  }

  void measure_noise() {
    noise_ = (dot(fit_->residual(), fit_->residual()) + epsilon * epsilon) / spare();
  }

  /// Left out, value i would have the residual e_i / (1 - h_i), of variance v / (1 - h_i). So v is
  /// the mean of e_i^2 / (1 - h_i), but for the choice of the terms and of their prior on all the
  /// values: by Akaike's argument, m parameters hide a factor exp(2 m / n).
  ///
  /// The error on a new value is v times the mean of 1 / (1 - h_i) over the runs, or times
  /// 1 + tr(G^-1) / n over the inputs' law. One far run can decide the first, and tails that no run
  /// reaches the second. This takes their geometric mean.
  double measure_loo() {
    constexpr double parameters = 0.6;  // Measured on standard models: m a degree of freedom.
    constexpr double least_room = 1e-9;
    const Array leverages = fit_->leverages();
    double squares = 0, fourths = 0, over_runs = 0;
    for (Index i = 0; i < points(); ++i) {
      const double room = std::max(1 - leverages[i], least_room);
      const double square = fit_->residual()[i] * fit_->residual()[i] / room;
      squares += square, fourths += square * square;
      over_runs += 1 / (room * count());
    }
    const Matrix& root = fit_->inverse_root();
    const double over_law = 1 + kernel.dot(root.data(), root.data(), root.size()) / count();
    variance_ = squares * std::exp(2 * parameters * dof_ / count());
    variance_dof_ = fourths > 0 ? std::min(2 * squares * squares / fourths, spare()) : spare();
    return loo_ = variance_ * std::sqrt(over_runs * over_law);
  }

  /// More terms are more accurate, for a time that grows as their square. Their values take at most
  /// 512 MB.
  Index most_terms() const { return std::min<Index>(900, (Index{1} << 26) / points()); }

  Index most_degree(int input) const {
    return std::min<Index>(inputs_[input].max_terms() - 1, SparseFit::Settings().most_degree);
  }

  void offer(const Term& term, double least_variance) {
    if (known_.count(term) > 0 || !prior_.add(term, least_variance)) return;
    known_.insert(term);
    pool_.push_back(term);
    evidence_.emplace_back();
    widened_.push_back(false);
  }

  /// The pool starts with the fit's terms, the low degrees of each input alone, and the products of
  /// two.
  void begin() {
    constexpr Index most_paired = 30;   // Inputs. More would fill the pool with their pairs.
    constexpr Index first_degrees = 6;  // A wave may have little in its first few.
    for (Index k = 1; k < fit_->size(); ++k) {
      offer(fit_->terms()[k], 0);
      evidence_.back() = {fit_->coefficients()[k], noise_ * count() / spare()};
    }
    active_ = first_indices(length(pool_));
    for (int degree = 1; degree <= first_degrees && length(pool_) < most_pool / 2; ++degree) {
      for (int i = 0; i < inputs_.size(); ++i) {
        if (degree <= most_degree(i)) offer({{i, degree}}, 0);
      }
    }
    for (int i = 0; i < inputs_.size() && inputs_.size() <= most_paired; ++i) {
      for (int k = 0; k < i; ++k) {
        if (most_degree(i) > 0 && most_degree(k) > 0) offer({{k, 1}, {i, 1}}, 0);
      }
    }
  }

  /// Measures the terms outside the fit on its residuals, which hold the share 1 - dof / n of each.
  /// What the prior expects of them is a floor on the residual variance.
  void score_others() {
    std::vector<bool> is_active(pool_.size());
    for (const Index k : active_) is_active[k] = true;
    values_.cover(pool_);
    Array pull = fit_->residual();
    for (Index i = 0; i < points(); ++i) pull[i] *= fit_->root_weights()[i];
    measure_noise();
    left_out_ = 0;
    for (Index k = 0; k < length(pool_); ++k) {
      if (is_active[k]) continue;
      const auto [score, norm] = values_.score(pool_[k], pull, weights_);
      const double seen = norm * spare() / count() + epsilon;
      evidence_[k] = {score / seen, noise_ / seen};
      left_out_ += prior_.variance(k) * std::min(norm, 1.0);
    }
    if (!penalties_.empty()) noise_ = std::max(noise_, left_out_ / count());
  }

  /// Offers the neighbours of the terms that the values determine.
  void widen() {
    constexpr double determined = 3;     // A prior variance over that of the estimate.
    constexpr double negligible = 0.01;  // Likewise.
    for (Index k = 0, known = length(pool_); k < known && length(pool_) < most_pool; ++k) {
      if (widened_[k] || prior_.variance(k) < determined * evidence_[k].variance) continue;
      widened_[k] = true;
      const Term term = pool_[k];
      for (int i = 0; i < inputs_.size(); ++i) {
        const int degree = degree_in(term, i);
        for (int by = 1; by <= 2 && degree + by <= most_degree(i); ++by)
          offer(term.shifted(i, by), negligible * noise_);
        if (degree > 0 && total_degree(term) > 1) offer(term.shifted(i, -1), negligible * noise_);
      }
    }
  }

  /// Fits the terms with the largest expected squares. If term k has the posterior mean m and the
  /// variance v, it uses g = 1 - v / lambda degrees of freedom, and its evidence is N(m / g, v /
  /// g).
  void solve_likeliest() {
    constexpr double least_square = 0.05;  // Of s. A smaller term would be shrunk to nothing.
    const Index most = std::min(points() + points() / 10, most_terms());
    std::vector<double> squares(pool_.size());
    Index wanted = 0;
    for (Index k = 0; k < length(pool_); ++k) {
      const double variance = prior_.variance(k);
      const double share = variance / (variance + evidence_[k].variance);
      squares[k] = variance * (1 - share) + std::pow(share * evidence_[k].estimate, 2);
      wanted += squares[k] > least_square * noise_ ? 1 : 0;
    }
    active_ = largest_first(squares, std::min(wanted, most));
    Terms terms(1);
    std::vector<double> variances;
    for (const Index k : active_) {
      terms.push_back(pool_[k]);
      variances.push_back(prior_.variance(k));
    }
    solve(std::move(terms), variances);
    const Vector diagonal = row_squares(fit_->inverse_root());
    dof_ = 1;
    for (Index k = 1; k < fit_->size(); ++k) {
      const double share = std::max(1 - penalties_[k] * diagonal[k], std::sqrt(epsilon));
      evidence_[active_[k - 1]] = {fit_->coefficients()[k] / share, noise_ * diagonal[k] / share};
      dof_ += share;
    }
  }

  static constexpr Index most_pool = 2500;  ///< Each costs a pass over the values in each round.

  const Inputs& inputs_;
  TermValues& values_;
  Array weights_;
  Array y_;  ///< From the origin, in the unit.
  double origin_ = 0;
  double unit_ = 0;
  TermPrior prior_;
  Terms pool_;  ///< The terms that have a prior. The next two have an entry for each.
  std::vector<Evidence> evidence_;
  std::vector<bool> widened_;
  std::set<Term> known_;
  Indices active_;  ///< The places in the pool of the fit's terms, after the constant.
  std::optional<TermRegression> fit_;
  std::vector<double> penalties_;
  double noise_ = 0;  ///< s.
  double dof_ = 0;
  double left_out_ = 0;  ///< The prior variance of the pool's other terms.
  double loo_ = 0;
  double variance_ = 0;      ///< v.
  double variance_dof_ = 0;  ///< Satterthwaite's.
  bool is_exact_ = false;
};

}  // namespace sacpp::detail
