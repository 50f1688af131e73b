#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/sparse_fit.hpp"

namespace sacpp::detail {

/// A regression with few terms, of a quantity that steers the learner and need not be exact.
struct RoughFit {
  Series series;
  Array residuals;

  /// The latest points suffice. More would steady the fit, and slow each stage.
  static Index most_points(const Inputs& inputs) {
    constexpr Index fewest = 192;
    constexpr Index an_input = 24;  // Eight for each of the three terms that an input may add.
    return std::max(fewest, an_input * inputs.size());
  }

  /// Three terms an input can follow a trend, a bend and an interaction.
  static SparseFit::Settings settings(const Inputs& inputs) {
    constexpr Index most_terms = 60;
    constexpr int most_degree = 6;
    return {std::min(4 + 3 * inputs.size(), most_terms), most_degree};
  }

  /// `y` and `weights` have an entry for each of `rows`.
  RoughFit(const Inputs& inputs, const RowMatrix& w, const Array& importance, const Indices& rows,
           const Array& y, const Array& weights) {
    RowMatrix points(length(rows), w.cols());
    Array own_importance(length(rows));
    for (Index k = 0; k < length(rows); ++k) {
      copy_rows(w, rows[k], points, k);
      own_importance[k] = importance[rows[k]];
    }
    TermValues values(inputs);
    values.move_to(points);
    const SparseFit fit(inputs, values, y, weights, own_importance, {}, settings(inputs));
    series = {fit.terms(), fit.coefficients()};
    residuals = fit.residuals();
  }
};

/// A smooth model of a quantity of one sign, such as a variance or a slope, as a function of w: a
/// few terms in its logarithm, held to the range that was seen. It is 0 if nothing was seen.
class ScaleModel {
 public:
  /// The variance around a model that cannot be relied on.
  static constexpr double unreliable = 1e3;

  ScaleModel() = default;

  /// Fits the latest of the values whose effective size, 1 / squared relative error, is positive.
  ScaleModel(const Inputs& inputs, const RowMatrix& w, const Array& importance, const Array& values,
             const Array& effective_sizes) {
    constexpr double model_error = 0.02;  // The variance of a logarithm that few terms leave.
    constexpr double least_dof = 4;
    Indices rows;
    for (Index i = values.size() - 1; i >= 0 && length(rows) < RoughFit::most_points(inputs); --i) {
      if (effective_sizes[i] > 0 && std::isnormal(values[i])) rows.push_back(i);
    }
    if (rows.empty()) return;
    const Index count = length(rows);
    Array noise(count), logs(count), weights(count);
    Index negative = 0;
    for (Index k = 0; k < count; ++k) {
      noise[k] = 1 / std::max(effective_sizes[rows[k]], 1.0);
      logs[k] =
          std::log(std::abs(values[rows[k]])) + noise[k] / 2;  // E log X = log E X - noise / 2.
      weights[k] = 1 / (noise[k] + model_error);
      negative += values[rows[k]] < 0 ? 1 : 0;
    }
    RoughFit fit(inputs, w, importance, rows, logs, weights);
    series_ = std::move(fit.series);
    low_ = least_of(logs);
    high_ = most_of(logs);
    sign_ = 2 * negative > count ? -1 : 1;
    const auto dof = static_cast<double>(count - length(series_.terms));
    if (dof < least_dof || (negative > 0 && negative < count)) return;
    for (double& residual : fit.residuals) residual *= residual * static_cast<double>(count) / dof;
    log_variance_ =
        std::max(dot(weights, fit.residuals) - dot(weights, noise), 0.0) / sum_of(weights);
  }

  /// The variance of the logarithm around the model, beyond its noise.
  double log_variance() const { return log_variance_; }

  Array at(TermValues& values) const {
    if (series_.terms.empty()) return Array::Zero(values.rows());
    Array scale = column_of(series_.at(values), 0);
    for (double& log : scale) log = std::min(std::max(log, low_), high_);
    kernel.exp(scale.data(), scale.size());
    for (double& value : scale) value *= sign_;
    return scale;
  }

  bool fits(const Inputs& inputs) const {
    return series_.terms.empty() ||
           (are_valid(series_.terms, inputs) && series_.coefficients.cols() == 1);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("series", series_)("low", low_)("high", high_)("sign", sign_)("log_variance",
                                                                          log_variance_);
  }

 private:
  Series series_;
  double low_ = 0;
  double high_ = 0;
  double sign_ = 1;
  double log_variance_ = unreliable;
};

}  // namespace sacpp::detail
