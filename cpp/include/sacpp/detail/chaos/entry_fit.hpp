#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "sacpp/detail/chaos/point_table.hpp"

namespace sacpp::detail {

/// What one fit of an entry of theta hands to the next.
struct WarmStart {
  Terms terms;
  double lack_of_fit = 0;  ///< The mean square that neither the terms nor the noise explain.
  bool needs_points =
      false;  ///< That exceeds a value's noise, so more points help more than draws.

  template <class Archive>
  void serialize(Archive& archive) {
    archive("terms", terms)("lack_of_fit", lack_of_fit)("needs_points", needs_points);
    archive.expect(lack_of_fit >= 0);
  }
};

/// One entry of theta as a function of w: the regression of its Newton values, with weights
///
///   discount / (noise + (lack of fit + mean noise / 10) / importance).
///
/// The terms left out are large where the importance is small. Weighing a little by it keeps the
/// fit near the projection under the inputs' law, whatever the noise. The lack of fit and the fit
/// are found in turn.
class EntryFit {
 public:
  /// `dependent`: the draws of an inner sample are quasi-random or a chain. `fixed`: the terms to
  /// fit.
  EntryFit(const Inputs& inputs, const PointTable& table, TermValues& values, Index entry,
           WarmStart start, bool dependent, const Terms& fixed)
      : state_(std::move(start)) {
    // Empirical: the weights are settled once the lack of fit changes by under 70% of what they
    // rest on. Each pass costs a whole fit, and rough weights lose little precision.
    constexpr int most_passes = 3;
    constexpr double settled = 0.7;
    measure_noise(inputs, table, values, entry, dependent);
    for (int pass = 0; pass < most_passes; ++pass) {
      const Array weights = regression_weights(table);
      SparseFit::Settings settings = SparseFit::Settings::for_terms(fixed);
      if (fixed.empty()) settings.noise = dot(weights, larger_noise()) / sum_of(weights);
      fit_.emplace(inputs, values, column_of(table.values.value, entry), weights, table.importance,
                   fixed.empty() ? state_.terms : fixed, settings);
      state_.terms = fit_->chosen();
      const double assumed = state_.lack_of_fit;
      measure_lack_of_fit(table);
      const double scale = least_of(stage_noise_) + std::max(assumed, state_.lack_of_fit);
      if (most_of(stage_noise_) == 0 || std::abs(state_.lack_of_fit - assumed) <= settled * scale)
        break;
    }
    fit_->shrink_in();
  }

  const SparseFit& fit() const { return *fit_; }
  Series series() const { return {fit_->terms(), fit_->coefficients()}; }
  const WarmStart& warm_start() const { return state_; }

  /// Of a value from one draw.
  const ScaleModel& variance() const { return variance_; }

 private:
  Array regression_weights(const PointTable& table) const {
    // Empirical. More keeps the fit nearer to the projection, and less gives it a lower variance.
    constexpr double of_mean_noise = 0.1;
    constexpr double least_weight = 1e-250;  // Of the largest. Its root and inverse stay finite.
    Array weights(table.rows());
    for (Index i = 0; i < table.rows(); ++i) {
      weights[i] =
          noise_[i] + (state_.lack_of_fit + of_mean_noise * stage_noise_[i]) / table.importance[i];
    }
    const bool exact = most_of(weights) == 0;
    for (Index i = 0; i < table.rows(); ++i) {
      weights[i] = table.discount[i] * (exact ? table.importance[i] : 1 / (weights[i] + 1e-300));
    }
    const double largest = most_of(weights);
    for (double& weight : weights) weight = std::max(weight / largest, least_weight);
    return weights;
  }

  Array larger_noise() const {
    Array larger = noise_;
    for (Index i = 0; i < larger.size(); ++i) larger[i] = std::max(own_noise_[i], noise_[i]);
    return larger;
  }

  /// A point's own variance moves with its value, so the weights take a smooth model of it instead.
  void measure_noise(const Inputs& inputs, const PointTable& table, TermValues& values, Index entry,
                     bool dependent) {
    // Empirical: a variance counts as known to 14% at best. More would let the largest samples
    // alone shape the model, and less would weigh them like the smallest.
    constexpr double most_size = 50;
    const Index rows = table.rows();
    Array per_draw(rows), sizes(rows), pull(rows);
    own_noise_ = column_of(dependent ? table.values.half_variance : table.values.variance, entry);
    for (Index i = 0; i < rows; ++i) {
      per_draw[i] = table.values.variance(i, entry) * table.sample_size[i];
      sizes[i] = std::min(table.sample_size[i], most_size);
      pull[i] = table.importance[i] * table.sample_size[i] * table.discount[i];
      own_noise_[i] /= table.samples[i];
    }
    const double mean = sum_of(per_draw) / static_cast<double>(rows);
    for (double& variance : per_draw) variance = variance > 0 ? variance : mean;
    variance_ = ScaleModel(inputs, table.w, table.importance, per_draw, sizes);
    noise_ = variance_.at(values);
    for (Index i = 0; i < rows; ++i) noise_[i] /= table.sample_size[i] * table.samples[i];
    stage_noise_.setZero(rows);
    if (most_of(noise_) > 0)
      scale_to_stages(table, dot(pull, own_noise_) / dot(pull, noise_), dependent);
  }

  /// Scales the model, which is of independent draws, to the points' own variances by `factor`.
  /// With dependent draws that ratio changes as the samples grow, so each stage has its own. A
  /// stage of m points measures r = sum(importance * own) / sum(importance * modelled). That is
  /// noisy, so it is averaged with the factor f of the stage before, as if f came from k points:
  ///
  ///   factor = (m r + k f) / (m + k), and at least least_factor / (the mean sample size n).
  ///
  /// The floor lets a variance fall as 1 / n^2, as that of a stratified indicator does. Without it,
  /// halves that agree by chance would give a stage all the weight.
  void scale_to_stages(const PointTable& table, double factor, bool dependent) {
    // Empirical. Larger values steady the weights, but lag behind a variance that truly falls.
    constexpr double earlier_points = 8;  // k.
    constexpr double least_factor = 0.2;
    for (const auto [first, end] : table.stages) {
      double mass = 0, modelled = 0, own = 0, draws = 0;
      for (Index i = first; i < end; ++i) {
        mass += table.importance[i];
        modelled += table.importance[i] * noise_[i];
        own += table.importance[i] * own_noise_[i];
        draws += table.sample_size[i];
      }
      if (dependent) {
        const auto count = static_cast<double>(end - first);
        factor += (first == 0 ? 1 : count / (count + earlier_points)) * (own / modelled - factor);
        factor = std::max(factor, least_factor * count / draws);
      }
      for (Index i = first; i < end; ++i) {
        noise_[i] *= factor;
        stage_noise_[i] = factor * modelled / mass;
      }
    }
    if (dependent) own_noise_ = noise_;
  }

  /// The residuals' mean square less their noise, if that is clearly more than 0. Each point weighs
  /// as the inverse variance of its squared residual.
  void measure_lack_of_fit(const PointTable& table) {
    // Empirical: the excess must pass a quarter of the noise, which is itself an estimate, and four
    // of its own standard errors, which are widened when the residuals have few degrees of freedom.
    // Lower limits take noise for a lack of fit, and higher ones miss a true one.
    constexpr double of_noise = 0.25;
    constexpr double errors = 4;
    constexpr double few_dof = 40;
    const auto rows = static_cast<double>(table.rows());
    const double dof = std::max(rows - static_cast<double>(length(fit_->terms())), 1.0);
    const double least = least_of(stage_noise_) + state_.lack_of_fit;
    Array weights(table.rows());
    for (Index i = 0; i < table.rows(); ++i) {
      const double share = least > 0 ? least / (stage_noise_[i] + state_.lack_of_fit) : 1;
      weights[i] = table.importance[i] * table.discount[i] * share * share;
    }
    weights = normalised(weights);
    Array squares = fit_->residuals();
    Array spread = larger_noise();
    for (Index i = 0; i < table.rows(); ++i) squares[i] *= squares[i], spread[i] *= weights[i];
    const double noise = dot(weights, own_noise_);
    const double excess = dot(weights, squares) * rows / dof - noise;
    const double error = std::sqrt(2 * rows / dof * dot(spread, spread));
    const double needed = of_noise * noise + errors * error * (1 + few_dof / dof) + rounding();
    state_.lack_of_fit = excess > needed ? excess : 0;
    state_.needs_points = state_.lack_of_fit > noise;
  }

  /// A mean square that is no more than rounding: of the variation to 8.5 digits, and of the mean.
  double rounding() const {
    const Matrix coefficients = fit_->coefficients();
    const double* varying = coefficients.data() + 1;
    return 1e-17 * kernel.dot(varying, varying, coefficients.size() - 1) +
           std::pow(100 * epsilon * coefficients(0, 0), 2);
  }

  WarmStart state_;
  ScaleModel variance_;
  Array noise_;        ///< The modelled variance of each value.
  Array own_noise_;    ///< An unbiased estimate of it.
  Array stage_noise_;  ///< Its mean over the point's stage.
  std::optional<SparseFit> fit_;
};

}  // namespace sacpp::detail
