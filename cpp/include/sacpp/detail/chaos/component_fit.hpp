#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/table_fit.hpp"
#include "sacpp/detail/stats/mixing.hpp"

namespace sacpp::detail {

/// The means of many outputs, such as a time series, through their principal components:
///
///   x_j = mean_j + sd_j (sum_c loading_jc score_c + remainder_j).
///
/// Components are taken one at a time and fitted, until each output's remainder is small beside the
/// error of those fits. The time is proportional to the number of outputs.
class ComponentFit {
 public:
  ComponentFit(const Inputs& inputs, const RunTable& table, TableFit& fitter)
      : inputs_(inputs), rest_(table.rows(), table.x.cols()), means_(size()), deviations_(size()) {
    constexpr Index most_components = 100;  // The remainder then counts as error.
    transpose(table.x.data(), size(), rest_);
    standardise();
    loo_errors_.setZero(size());
    loadings_.resize(size(), most_components);
    for (Index worst = unfinished(); worst >= 0 && length(fits_) < most_components;
         worst = unfinished()) {
      poll_interrupt();
      fits_.push_back(fitter.mean_of(take_component(worst), false));
      const Index c = length(fits_) - 1;
      add_error(c);
      variances_.push_back(row_squares(std::exchange(fits_[c].errors.factor, {})));
    }
  }

  bool is_noisy() const { return !fits_.empty() && fits_.back().noisy; }

  /// The errors of the coefficients are taken as independent. What the fits leave of an output
  /// also moves its mean and each of its loadings, by 1 / n of that variance.
  ChaosExpansion expansion() const {
    const TermSet all = joint_terms(inputs_, fits_);
    const Terms& terms = all.terms();
    std::vector<Indices> places(fits_.size());
    for (Index c = 0; c < length(fits_); ++c) {
      for (const Term& term : fits_[c].series.terms) places[c].push_back(all.place(term));
    }
    Matrix coefficients = Matrix::Zero(length(terms), size());
    ExpansionErrors errors = ExpansionErrors::of_posterior(size());
    errors.variances = coefficients;
    Vector loo_errors(size());
    const bool noisy = is_noisy();
    for (Index j = 0; j < size(); ++j) {
      const double unit = deviations_[j] * deviations_[j];
      loo_errors[j] = loo_errors_[j] + remainder(j);
      const double of_loading = unit * (noisy ? loo_errors[j] : remainder(j)) / runs();
      coefficients(0, j) = means_[j];
      errors.factors[j].resize(length(terms), 0);
      errors.variances(0, j) = of_loading;
      errors.lack_of_fit[j] = noisy ? 0 : unit * remainder(j);
      for (Index c = 0; c < length(fits_) && unit > 0; ++c) {
        const double loading = deviations_[j] * loadings_(j, c);
        const double* own = fits_[c].series.coefficients.data();
        if (loading != 0) errors.lack_of_fit[j] += loading * loading * fits_[c].errors.lack_of_fit;
        for (Index k = 0; k < length(places[c]); ++k) {
          coefficients(places[c][k], j) += loading * own[k];
          errors.variances(places[c][k], j) +=
              loading * loading * variances_[c][k] + of_loading * own[k] * own[k];
        }
      }
    }
    ChaosExpansion found(inputs_, terms, std::move(coefficients), std::move(errors));
    for (const ColumnFit& fit : fits_) {
      if (found.warning.empty()) found.warning = fit.warning;
    }
    if (found.warning.empty() && !noisy) found.warning = why_inaccurate(most_of(loo_errors));
    found.loo_error = std::move(loo_errors);
    return found;
  }

 private:
  Index size() const { return rest_.cols(); }
  double runs() const { return static_cast<double>(rest_.rows()); }

  double remainder(Index j) const {
    return kernel.dot(&rest_(0, j), &rest_(0, j), rest_.rows()) / runs();
  }

  /// The errors of two components are correlated as their residuals are, and often cancel.
  void add_error(Index c) {
    const ColumnFit& own = fits_[c];
    Vector products = Vector::Zero(size());
    for (Index b = 0; b < c; ++b) {
      const ColumnFit& other = fits_[b];
      const double squares =
          dot(own.residuals, own.residuals) * dot(other.residuals, other.residuals);
      if (!(squares > 0)) continue;
      const double covariance = dot(own.residuals, other.residuals) *
                                std::sqrt(own.loo_error * other.loo_error / squares);
      kernel.add_scaled(2 * covariance, &loadings_(0, b), products.data(), size());
    }
    for (Index j = 0; j < size(); ++j) {
      const double loading = loadings_(j, c);
      loo_errors_[j] =
          std::max(loo_errors_[j] + loading * (loading * own.loo_error + products[j]), 0.0);
    }
  }

  /// An output that varies only by rounding is a constant.
  void standardise() {
    for (Index j = 0; j < size(); ++j) {
      means_[j] = take_mean(&rest_(0, j), rest_.rows());
      deviations_[j] = std::sqrt(remainder(j));
      if (deviations_[j] <= rounding * std::abs(means_[j])) deviations_[j] = 0;
      for (Index i = 0; i < rest_.rows(); ++i)
        rest_(i, j) = deviations_[j] > 0 ? rest_(i, j) / deviations_[j] : 0;
    }
  }

  /// The output with the largest remainder among those that need more components, or -1.
  Index unfinished() const {
    constexpr double small = 0.1;  // It adds 5% to an output's standard error.
    Index worst = -1;
    double most = 0;
    for (Index j = 0; j < size(); ++j) {
      const double left = remainder(j);
      const double noise = rounding * (1 + std::abs(means_[j]) / deviations_[j]);
      if (left > most && left > small * loo_errors_[j] + noise * noise) worst = j, most = left;
    }
    return worst;
  }

  /// The power method, from one output. Its score, of mean square 1, is taken out of the rest.
  Array take_component(Index start) {
    constexpr int iterations = 2;  // Any score would be right: a better one only saves components.
    Array score = column_of(rest_, start);
    double* loadings = &loadings_(0, length(fits_));
    for (int iteration = 0;; ++iteration) {
      const double norm = std::sqrt(dot(score, score) / runs());
      for (double& value : score) value /= norm;
      Array next = Array::Zero(score.size());
      for (Index j = 0; j < size(); ++j) {
        double* column = &rest_(0, j);
        loadings[j] = kernel.dot(column, score.data(), score.size()) / runs();
        if (iteration < iterations) {
          kernel.add_scaled(loadings[j], column, next.data(), score.size());
        } else {
          kernel.add_scaled(-loadings[j], score.data(), column, score.size());
        }
      }
      if (iteration == iterations) return score;
      score = std::move(next);
    }
  }

  static constexpr double rounding = 100 * epsilon;  ///< Of a computed output, over its size.

  const Inputs& inputs_;
  Matrix rest_;  ///< A column an output.
  Vector means_;
  Vector deviations_;
  Vector loo_errors_;  ///< Of the components so far, over each output's variance.
  Matrix loadings_;    ///< A column a component.
  std::vector<ColumnFit> fits_;
  std::vector<Vector> variances_;  ///< Of each fit's coefficients.
};

/// The mean of each output. Components average out noise, and bound the cost. Without noise they
/// lose accuracy, since an easy output then shares the error of the hard ones.
inline ChaosExpansion means_of(const Inputs& inputs, const RunTable& table, TableFit& fitter) {
  constexpr Index always_separate = 24;
  constexpr Index most_separate = 128;
  constexpr Index most_work = Index{1} << 24;  // Outputs times squared runs: about 3 s and 200 MB.
  const Index outputs = table.x.cols();
  if (outputs > always_separate) {
    const ComponentFit components(inputs, table, fitter);
    if (components.is_noisy() || outputs > most_separate ||
        outputs * table.rows() * table.rows() > most_work)
      return components.expansion();
  }
  std::vector<ColumnFit> fits(outputs);
  for (Index j = 0; j < outputs; ++j) fits[j] = fitter.mean_of(table.column(j), true);
  return side_by_side(inputs, std::move(fits));
}

}  // namespace sacpp::detail
