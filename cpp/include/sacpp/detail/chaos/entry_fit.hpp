#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "sacpp/detail/chaos/diagnosis.hpp"
#include "sacpp/detail/chaos/near_repeats.hpp"
#include "sacpp/detail/chaos/point_table.hpp"
#include "sacpp/detail/chaos/shrunk_fit.hpp"

namespace sacpp::detail {

/// What one fit of an entry of theta hands to the next.
struct WarmStart {
  Terms terms;
  double lack_of_fit = 0;  ///< The mean square that neither the terms nor the noise explain.
  /// That exceeds a value's noise, so more points help more than draws.
  bool needs_points = false;

  template <class Archive>
  void serialize(Archive& archive) {
    archive("terms", terms)("lack_of_fit", lack_of_fit)("needs_points", needs_points);
    archive.expect(lack_of_fit >= 0);
  }
};

/// One entry of theta as a function of w: the regression of its Newton values, with
/// `precision_weights`. The lack of fit and the fit are found in turn.
class EntryFit {
 public:
  /// `dependent`: the draws of an inner sample are quasi-random or a chain. `fixed`: the terms to
  /// fit.
  EntryFit(const Inputs& inputs, const PointTable& table, TermValues& values, Index entry,
           WarmStart start, bool dependent, const Terms& fixed)
      : table_(table), entry_(entry), dependent_(dependent), state_(std::move(start)) {
    // The weights are settled once the lack of fit changes by under 70% of what they rest on. Each
    // pass costs a whole fit, and rough weights lose little precision.
    constexpr int most_passes = 3;
    constexpr double settled = 0.7;
    constexpr Index most_together = 4;  // The first stages have too few points for more.
    measure_noise(inputs, values);
    for (int pass = 0; pass < most_passes; ++pass) {
      weigh();
      SparseFit::Settings settings = SparseFit::Settings::for_terms(fixed);
      if (fixed.empty()) settings.noise = dot(weights_, larger_noise()) / sum_of(weights_);
      settings.most_together = most_together;
      settings.wary = table.stages[0].pooled && most_of(noise_) > 0;
      fit_.emplace(inputs, values, column_of(table.values.value, entry), weights_, table.importance,
                   fixed.empty() ? state_.terms : fixed, settings);
      state_.terms = fit_->chosen();
      const double assumed = state_.lack_of_fit;
      measure_lack_of_fit();
      const double scale = least_of(stage_noise_) + std::max(assumed, state_.lack_of_fit);
      if (most_of(stage_noise_) == 0 || std::abs(state_.lack_of_fit - assumed) <= settled * scale)
        break;
    }
    fit_->shrink_in();
  }

  Series series() const { return {fit_->terms(), fit_->coefficients()}; }
  const WarmStart& warm_start() const { return state_; }

  /// Of a value from one draw.
  const ScaleModel& variance() const { return variance_; }

  /// Its errors count the values' bias, and the noise of the pooled stages' slope. `skewness`
  /// is what the tails of the draws give their mean.
  FittedEntry result(double skewness) const {
    double pooled = 0;
    double squared_range = 0;
    for (const PointTable::Span& stage : table_.stages) {
      for (Index i = stage.first; stage.pooled && i < stage.end; ++i) {
        pooled += weights_[i];
        squared_range += table_.samples[i] * stage.linear_range * stage.linear_range;
      }
    }
    const double share = pooled / sum_of(weights_);
    Matrix biases = Matrix::Constant(rows(), 2, mean_residual());
    set_column(biases, 0, bias_.data());
    FittedEntry found = fit_->result(
        biases, share > 0 ? share * share * slope_noise(std::sqrt(squared_range)) : 0, skewness);
    const NearRepeats cells(table_.w, found.series, fit_->used_dof(), found.residuals, weights_);
    // The errors of the neighbouring terms already allow for a bias that is too small to show.
    found.lack_of_fit += std::max(state_.lack_of_fit, cells.shown());
    for (Index i = 0; i < rows(); ++i)
      found.residuals[i] *= std::sqrt(table_.importance[i] * table_.draws(i));
    return found;
  }

  /// As in `rare_events`; infinite if the values have no noise. An inner sample whose linear range
  /// R is short holds R^2 events, which its one residual does not show.
  double events() const {
    if (most_of(noise_) == 0) return infinity;
    Array pulls = fit_->residuals();
    for (Index i = 0; i < pulls.size(); ++i) pulls[i] *= weights_[i];
    double events = rare_events(pulls);
    for (const PointTable::Span& stage : table_.stages) {
      const double held = stage.linear_range * stage.linear_range;
      if (!stage.pooled && held <= table_.sample_size[stage.first])
        events += held * static_cast<double>(stage.end - stage.first);
    }
    return events;
  }

 private:
  Index rows() const { return table_.rows(); }

  /// In the `newton_bias` of a sample, d is the error of the fit before its stage, or of the
  /// fit of all the pooled stages, or a sample's own if it went to its root. To first order, the
  /// mean square error of p terms is least if a stage of bias b is weighed down by 1 + b B / (p V),
  /// where B is the bias of the mean of all the values, and V its variance.
  void weigh() {
    const auto terms = static_cast<double>(std::max<Index>(length(state_.terms), 1));
    Array common = stage_noise_;
    for (double& variance : common) variance = state_.lack_of_fit + projection_share * variance;
    weights_ = precision_weights(noise_, common, table_.importance);
    bias_.setZero(rows());
    std::vector<double> biases(table_.stages.size());
    double precision = 0;  // Of the mean of the values so far.
    double pull = 0;       // B / V.
    for (const PointTable::Span& stage : table_.stages) {
      for (Index i = stage.first; stage.pooled && i < stage.end; ++i)
        precision += 1 / stage_noise_[i];
    }
    for (std::size_t s = 0; s < biases.size() && most_of(noise_) > 0; ++s) {
      const PointTable::Span& stage = table_.stages[s];
      const Index first = stage.first;
      const double variance = stage_noise_[first] / static_cast<double>(stage.end - first);
      const double own =
          stage_noise_[first] * table_.samples[first] / std::min(factors_[first], 1.0);
      // An indicator's root has no bias on an exponential tail. On normal, Gumbel and Pareto tails
      // it was measured at up to a quarter of the formula's. A shortfall beside it has all of it.
      const bool lone_indicator = stage.few_events && !dependent_ && table_.values.entries() == 1;
      const double of_root = lone_indicator ? own / 4 : own;
      const double squared_distance =
          stage.own_roots ? of_root : std::min(terms / precision + state_.lack_of_fit, own);
      if (table_.undersized || !(own > 0)) continue;
      biases[s] = newton_bias(squared_distance, stage.linear_range, std::sqrt(own));
      pull += biases[s] / variance;
      if (!stage.pooled) precision += 1 / (variance + biases[s] * biases[s]);
    }
    for (std::size_t s = 0; s < biases.size(); ++s) {
      const PointTable::Span& stage = table_.stages[s];
      for (Index i = stage.first; i < stage.end; ++i) {
        weights_[i] *= stage.discount / (1 + biases[s] * pull / terms);
        if (!(biases[s] > 0)) continue;
        bias_[i] = biases[s] * std::sqrt(noise_[i] / stage_noise_[i]) * stage.linear_range /
                   table_.linear_range[i];
      }
    }
  }

  /// Over the law of w, with each stage at its weight in the fit. Precision weights bias the fit's
  /// mean by as much where the noise moves with the terms left out, as a probability's does.
  double mean_residual() const {
    const Array residuals = fit_->residuals();
    double sum = 0;
    for (const PointTable::Span& stage : table_.stages) {
      double weight = 0, mass = 0, own = 0;
      for (Index i = stage.first; i < stage.end; ++i) {
        weight += weights_[i];
        mass += table_.importance[i];
        own += table_.importance[i] * residuals[i];
      }
      sum += weight * own / mass;
    }
    return sum / sum_of(weights_);
  }

  Array larger_noise() const {
    Array larger = noise_;
    for (Index i = 0; i < rows(); ++i) larger[i] = std::max(own_noise_[i], noise_[i]);
    return larger;
  }

  /// A point's own variance moves with its value, so the weights take a smooth model of it instead.
  void measure_noise(const Inputs& inputs, TermValues& values) {
    // A variance counts as known to 14% at best, lest the largest samples alone shape the model.
    constexpr double most_size = 50;
    const PointValues& found = table_.values;
    Array per_draw(rows()), sizes(rows());
    own_noise_.resize(rows());
    for (const PointTable::Span& stage : table_.stages) {
      for (Index i = stage.first; i < stage.end; ++i) {
        per_draw[i] = found.variance(i, entry_) * table_.sample_size[i];
        sizes[i] = stage.pooled ? most_size : std::min(table_.sample_size[i], most_size);
        const bool by_parts = dependent_ || (stage.pooled && table_.samples[i] > 1);
        own_noise_[i] =
            (by_parts ? found.half_variance : found.variance)(i, entry_) / table_.samples[i];
      }
    }
    const double mean = sum_of(per_draw) / static_cast<double>(rows());
    for (double& variance : per_draw) variance = variance > 0 ? variance : mean;
    variance_ = ScaleModel(inputs, table_.w, table_.importance, per_draw, sizes);
    noise_ = variance_.at(values);
    for (Index i = 0; i < rows(); ++i) noise_[i] /= table_.draws(i);
    stage_noise_.setZero(rows());
    factors_.setConstant(rows(), 1);
    if (most_of(noise_) > 0) scale_to_stages();
  }

  /// Scales the model to the points' own variances. With dependent
  /// draws that ratio changes as the samples grow, so each stage has its own. A stage of m points
  /// measures r = sum(importance * own) / sum(importance * modelled). That is noisy, so it is
  /// averaged with the factor f of the stage before, as if f came from k points:
  ///
  ///   factor = (m r + k f) / (m + k), and at least least_factor / (the mean sample size n).
  ///
  /// The floor lets a variance fall as 1 / n^2, as that of a stratified indicator does. Without it,
  /// halves that agree by chance would give a stage all the weight.
  void scale_to_stages() {
    // Larger values steady the weights, but lag behind a variance that truly falls.
    constexpr double earlier_points = 8;  // k.
    constexpr double least_factor = 0.2;
    Array pull(rows()), independent = column_of(table_.values.variance, entry_);
    for (Index i = 0; i < rows(); ++i) {
      pull[i] = table_.importance[i] * std::pow(table_.draws(i), 2);
      independent[i] /= table_.samples[i];
    }
    double factor = dot(pull, independent) / dot(pull, noise_);
    for (const PointTable::Span& stage : table_.stages) {
      double mass = 0, modelled = 0, own = 0, draws = 0;
      for (Index i = stage.first; i < stage.end; ++i) {
        mass += table_.importance[i];
        modelled += table_.importance[i] * noise_[i];
        own += table_.importance[i] * own_noise_[i];
        draws += table_.sample_size[i];
      }
      if (dependent_) {
        const auto count = static_cast<double>(stage.end - stage.first);
        factor +=
            (stage.first == 0 ? 1 : count / (count + earlier_points)) * (own / modelled - factor);
        factor = std::max(factor, least_factor * count / draws);
      }
      for (Index i = stage.first; i < stage.end; ++i) {
        noise_[i] *= factor;
        stage_noise_[i] = factor * modelled / mass;
        if (dependent_) factors_[i] = factor;
      }
    }
  }

  /// The lack-of-fit test: the residuals' mean square less the noise that repeats show. Each point
  /// weighs as the inverse variance of its squared residual. Without a lack of fit, a point's part
  /// has the variance 2 noise^2 n / (n - 1), where the noise comes from n draws or from 2 halves.
  void measure_lack_of_fit() {
    // A false finding adds a value's whole noise to each error, so it must be very rare. Roots that
    // vary by jumps need no test: no series follows their steps.
    constexpr double confidence = 1 - 1e-5;
    const auto count = static_cast<double>(rows());
    const double dof = std::max(count - static_cast<double>(length(fit_->terms())), 1.0);
    const double least = least_of(stage_noise_) + state_.lack_of_fit;
    const Array larger = larger_noise();
    const Array residuals = fit_->residuals();
    double mass = 0, squares = 0, noise = 0, spread = 0;
    bool has_steps = false;
    for (const PointTable::Span& stage : table_.stages) {
      for (Index i = stage.first; i < stage.end; ++i) {
        const double n = dependent_ ? 2 : table_.draws(i);
        if (n == 1 && noise_[i] > 0) continue;
        // A root at a jump is off by a whole step or not at all, and no fit can average that away.
        const bool at_jump = !stage.pooled && table_.values.variance(i, entry_) == 0;
        has_steps = has_steps || (table_.jumps && at_jump && length(state_.terms) > 1);
        const double possible = table_.jumps && at_jump ? 0 : larger[i];
        const double share = least > 0 ? least / (stage_noise_[i] + state_.lack_of_fit) : 1;
        const double weight = table_.importance[i] * stage.discount * share * share;
        mass += weight;
        squares += weight * residuals[i] * residuals[i];
        noise += weight * possible;
        // One long excursion can put a chain's root far out, and must not pass for a lack of fit.
        if (table_.of_chains && possible > 0)
          spread += std::pow(weight * residuals[i] * residuals[i], 2) / 2;
        spread += 2 * std::pow(weight * possible, 2) * n / std::max(n - 1, 1.0);
      }
    }
    const double excess = squares * count / dof - noise;
    const double needed =
        has_steps ? 0 : critical_value(confidence, dof) * std::sqrt(spread * count / dof);
    state_.lack_of_fit = excess > needed + mass * rounding() ? excess / mass : 0;
    state_.needs_points = mass * state_.lack_of_fit > noise;
  }

  /// A mean square that is no more than rounding: of the variation to 8.5 digits, and of the mean.
  double rounding() const {
    const Matrix coefficients = fit_->coefficients();
    const double* varying = coefficients.data() + 1;
    return 1e-17 * kernel.dot(varying, varying, coefficients.size() - 1) +
           std::pow(100 * epsilon * coefficients(0, 0), 2);
  }

  const PointTable& table_;
  Index entry_;
  bool dependent_;
  WarmStart state_;
  ScaleModel variance_;
  Array noise_;        ///< The modelled variance of each value.
  Array own_noise_;    ///< An unbiased estimate of it.
  Array stage_noise_;  ///< Its mean over the point's stage.
  Array factors_;      ///< It over the variance of independent draws.
  Array bias_;
  Array weights_;
  std::optional<ShrunkFit> fit_;
};

}  // namespace sacpp::detail
