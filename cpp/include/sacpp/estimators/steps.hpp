#pragma once

#include <type_traits>
#include <vector>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/detail/kernels/readahead.hpp"
#include "sacpp/detail/solvers/iterate_average.hpp"
#include "sacpp/fields/geometric_median.hpp"
#include "sacpp/fields/mean.hpp"
#include "sacpp/fields/quantile.hpp"
#include "sacpp/kernels/row_lanes.hpp"
#include "sacpp/solvers/options.hpp"

namespace sacpp {

/// The row behind one step, and the share of a step that it takes. At least `kernels::lanes` finite
/// values can be read at `x`.
struct Visit {
  const double* x;
  double y;
  double share;
};

/// Consecutive steps of a recursion. Each new iterate joins `batch`, unless that is null.
struct Steps {
  const Visit* visits;
  const double* gains;
  Index count;
  Count before;  ///< The steps taken earlier.
  WeightedSum* batch;
};

/// Textbook steps of a regression: its scalar field, lifted by the row's regressors.
///
/// The iterate is held as lagged - length * last_row, where length is that of the last step. So the
/// dot products of the next row need not wait for that step, and one loop makes them and takes it.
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

  SACPP_KERNEL void operator()(Vector& theta, const Steps& steps) {
    const Index features = last_row_.size();
    const Index lead = theta.size() - features;
    const kernels::RowLanes layout(features);
    work_.resize(layout.size(), 3);
    Iterate iterate{&work_(0, 0), &work_(0, 1), steps.batch != nullptr ? &work_(0, 2) : nullptr};
    layout.spread(lagged_.data() + lead, iterate.lagged);
    layout.spread(last_row_.data(), iterate.row);
    iterate.intercept = lead == 1 ? lagged_[0] : 0;
    if (steps.batch != nullptr) {
      layout.spread(steps.batch->sum.data() + lead, iterate.sum);
      iterate.intercept_sum = steps.batch->sum[0];
    }

    descend(layout, static_cast<double>(lead), steps, iterate);

    if (lead == 1) {
      lagged_[0] = iterate.intercept;
      theta[0] = iterate.intercept - last_length_;
    }
    layout.collect(iterate.lagged, lagged_.data() + lead);
    layout.collect(iterate.row, theta.data() + lead);
    std::copy_n(steps.visits[steps.count - 1].x, features, last_row_.data());
    if (steps.batch == nullptr) return;
    if (lead == 1) steps.batch->sum[0] = iterate.intercept_sum;
    layout.collect(iterate.sum, steps.batch->sum.data() + lead);
    for (Index k = 0; k < steps.count; ++k) steps.batch->weight += steps.visits[k].share;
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
    archive("field", field_)("penalty", penalty_)("lagged", lagged_)("last_row", last_row_)(
        "last_length", last_length_);
  }

 private:
  /// The recursion's state during a run of steps, laid out by `RowLanes`.
  struct Iterate {
    double* lagged;
    double* row;  ///< The last row before the run, and the coefficients after it.
    double* sum;  ///< Of the iterates; null unless they are averaged.
    double intercept = 0;
    double intercept_sum = 0;
  };

  /// After t rows the penalty weighs 1 / t against the mean loss. It is applied implicitly, which
  /// is stable at any step: both parts of the iterate shrink, but not its intercept.
  void descend(const kernels::RowLanes& layout, double lead, const Steps& steps, Iterate& state) {
    using namespace kernels;
    const Index whole = layout.whole;
    const Lanes mask = layout.mask();
    const double penalty = penalty_;
    double* const lagged = state.lagged;
    double* const sums = state.sum;
    const double* last = state.row;
    Lanes lagged_end = load(lagged + whole);
    Lanes last_end = load(last + whole);
    Lanes sums_end = sums != nullptr ? load(sums + whole) : splat(0);
    double intercept = state.intercept;
    double intercept_sum = state.intercept_sum;
    double length = last_length_;
    double owed = 0;  // The weight of the current iterate, if it is not yet in the sums.
    Readahead ahead;

    // Each returns a register of the current iterate, and adds it to the sums.
    const auto settle = [&](Index j, const Lanes& coef, const Lanes& before) {
      const Lanes now = multiply_add(splat(-length), before, coef);
      if (sums != nullptr) store(sums + j, multiply_add(splat(owed), now, load(sums + j)));
      return now;
    };
    const auto settle_end = [&] {
      const Lanes now = multiply_add(splat(-length), last_end, lagged_end);
      sums_end = multiply_add(splat(owed), now, sums_end);
      intercept_sum = multiply_add(owed, intercept - length, intercept_sum);
      return now;
    };

    for (Index k = 0, count = steps.count; k < count; ++k) {
      const Visit visit = steps.visits[k];
      const double gain = steps.gains[k] * visit.share;
      const double shrink =
          penalty > 0 ? 1 / (1 + gain * penalty / static_cast<double>(steps.before + k + 1)) : 1;
      const Lanes x_end = multiply(layout.unmasked_last(visit.x), mask);
      Lanes fitted = multiply(lagged_end, x_end);
      Lanes overlap = multiply(last_end, x_end);
      for (Index j = 0; j < whole; j += lanes) {
        const Lanes x = load(visit.x + j);
        const Lanes coef = load(lagged + j);
        const Lanes before = load(last + j);
        fitted = multiply_add(coef, x, fitted);
        overlap = multiply_add(before, x, overlap);
        store(lagged + j, multiply(settle(j, coef, before), splat(shrink)));
        ahead.tick<2>();
      }
      ahead.tick<2>();
      lagged_end = multiply(settle_end(), splat(shrink));
      const double slope = field_.slope(
          multiply_add(-length, sum(overlap) + lead, sum(fitted) + intercept), visit.y);
      intercept = lead * (intercept - length);
      if (penalty > 0) intercept += lead * gain * (shrink - 1) * slope;
      length = gain * shrink * slope;
      owed = visit.share;
      last = visit.x;
      last_end = x_end;
    }

    for (Index j = 0; j < whole; j += lanes) {
      store(state.row + j, settle(j, load(lagged + j), load(last + j)));
    }
    store(state.row + whole, settle_end());
    store(lagged + whole, lagged_end);
    if (sums != nullptr) store(sums + whole, sums_end);
    state.intercept = intercept;
    state.intercept_sum = intercept_sum;
    last_length_ = length;
  }

  Field field_;
  double penalty_ = 0;
  Vector lagged_;
  Vector last_row_;
  double last_length_ = 0;
  Scratch<Matrix> work_;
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

  void operator()(Vector& theta, const Steps& steps) {
    kernels::Readahead ahead;
    for (Index k = 0; k < steps.count; ++k) {
      const Visit& visit = steps.visits[k];
      for (Index j = 0; j < h_.size(); j += 8) ahead.tick<2>();
      descend(theta, steps.gains[k] * visit.share, visit.x);
      if (steps.batch == nullptr) continue;
      steps.batch->weight += visit.share;
      steps.batch->sum += visit.share * theta;
    }
  }

  void restart_at(const Vector& /*theta*/) {}

  bool is_for(Index features, const Options& options) const {
    return h_.size() == features && (!has_levels || levels_ == options.levels);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("levels", levels_)("h", h_);
  }

 private:
  static constexpr bool has_levels = std::is_same_v<Field, fields::Quantile>;

  void descend(Vector& theta, double gain, const double* x) {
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

  std::vector<double> levels_;
  Vector h_;
};

}  // namespace sacpp
