#pragma once

#include <type_traits>
#include <vector>

#include "sacpp/fields/geometric_median.hpp"
#include "sacpp/fields/mean.hpp"
#include "sacpp/fields/quantile.hpp"
#include "sacpp/solvers/options.hpp"

namespace sacpp {

/// A textbook step of a regression: its scalar field, lifted by the row's regressors.
///
/// The fitted value is taken as theta_{t-2}'x_t - s_{t-1} x_{t-1}'x_t, where s is the last step's
/// length. That equals theta_{t-1}'x_t, but its dot products need not wait for the last step.
template <class Field>
class RegressionStep {
 public:
  static constexpr Response response = Field::response;

  RegressionStep() = default;

  RegressionStep(Index features, const Options& options)
      : field_(field_for<Field>(options)),
        penalty_(options.penalty),
        lagged_(options.start(size(features, options))),
        last_row_(Vector::Zero(features)) {}

  static Index size(Index features, const Options& options) {
    return features + (options.fit_intercept ? 1 : 0);
  }

  /// After t rows the penalty weighs 1 / t against the mean loss. It is applied implicitly, which
  /// is stable at any step.
  EIGEN_ALWAYS_INLINE void operator()(Vector& theta, double gain, const double* x, double y,
                                      Count t) {
    using namespace kernels;
    const Index features = last_row_.size();
    const Index whole = features / lanes * lanes;
    const Index lead = theta.size() - features;
    const double* const coef = theta.data() + lead;
    double* const lagged = lagged_.data() + lead;
    double* const last = last_row_.data();

    Lanes fitted_parts = splat(0);
    Lanes overlap_parts = splat(0);
    for (Index j = 0; j < whole; j += lanes) {
      fitted_parts = multiply_add(load(lagged + j), load(x + j), fitted_parts);
      overlap_parts = multiply_add(load(last + j), load(x + j), overlap_parts);
    }
    double fitted = lead == 1 ? lagged_[0] : 0;
    auto overlap = static_cast<double>(lead);
    for (Index j = whole; j < features && j < whole + lanes; ++j) {
      fitted += lagged[j] * x[j];
      overlap += last[j] * x[j];
    }
    fitted += sum(fitted_parts);
    overlap += sum(overlap_parts);
    const double length = gain * field_.slope(fitted - last_length_ * overlap, y);

    last_length_ = length;
    if (lead == 1) lagged_[0] = theta[0] - length;
    for (Index j = 0; j < whole; j += lanes) {
      const Lanes values = load(x + j);
      store(lagged + j, multiply_add(splat(-length), values, load(coef + j)));
      store(last + j, values);
    }
    for (Index j = whole; j < features && j < whole + lanes; ++j) {
      lagged[j] = coef[j] - length * x[j];
      last[j] = x[j];
    }
    theta.swap(lagged_);
    if (penalty_ == 0) return;
    theta.tail(features) /= 1 + gain * penalty_ / static_cast<double>(t);
    restart_at(theta);
  }

  /// Call when theta changed by other means.
  void restart_at(const Vector& theta) {
    lagged_ = theta;
    last_length_ = 0;
  }

  bool is_for(Index features, const Options& options) const {
    return last_row_.size() == features && lagged_.size() == size(features, options);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(field_, penalty_, lagged_, last_row_, last_length_);
  }

 private:
  Field field_;
  double penalty_ = 0;
  Vector lagged_;
  Vector last_row_;
  double last_length_ = 0;
};

/// A textbook step of a location, or for quantiles, of one location a level.
template <class Field>
class LocationStep {
 public:
  static constexpr Response response = Response::none;

  LocationStep() = default;

  LocationStep(Index features, const Options& options) : h_(Vector::Zero(features)) {
    if constexpr (has_levels) levels_ = options.levels;
  }

  static Index size(Index features, const Options& options) {
    return features * (has_levels ? Index(options.levels.size()) : 1);
  }

  void operator()(Vector& theta, double gain, const double* x, double /*y*/, Count /*t*/) {
    if constexpr (has_levels) {
      double* entry = theta.data();
      for (const double level : levels_) {
        const Field field(level);
        for (Index j = 0; j < h_.size(); ++j, ++entry) *entry -= gain * field(*entry, x[j]);
      }
    } else {
      Field()(theta, Vector::Map(x, h_.size()), h_);
      theta -= gain * h_;
    }
  }

  void restart_at(const Vector& /*theta*/) {}

  bool is_for(Index features, const Options& options) const {
    return h_.size() == features && (!has_levels || levels_ == options.levels);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(levels_, h_);
  }

 private:
  static constexpr bool has_levels = std::is_same_v<Field, fields::Quantile>;

  std::vector<double> levels_;
  Vector h_;
};

}  // namespace sacpp
