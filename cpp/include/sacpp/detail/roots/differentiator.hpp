#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/detail/roots/common_sample.hpp"
#include "sacpp/detail/roots/control_variates.hpp"
#include "sacpp/detail/roots/linearization.hpp"
#include "sacpp/detail/roots/step_search.hpp"

namespace sacpp::detail {

/// Measures the mean field of each group of a sample, and its slope by central differences on the
/// same draws. Many groups share each call of the field, which is never made outside the bounds.
class Differentiator {
 public:
  struct Settings {
    double width = 2;     ///< A step is to move the mean by so many standard errors each way,
    double slack = 2.5;   ///< within this factor.
    bool halves = false;  ///< Whether `FieldMean::half_difference` is wanted.
  };

  /// A slack for steps that much depends on. A tighter one takes more tries to meet.
  static constexpr double tight_slack = 1.4;
  static constexpr double any_length = 1e3;  ///< A slack that keeps the steps as they are given.

  Differentiator(Bounds bounds, Index groups) : models(groups), bounds_(std::move(bounds)) {}

  Settings settings;
  std::vector<Linearization> models;  ///< One a group.

  const Bounds& bounds() const { return bounds_; }

  /// Right after `centre`, the groups' rows of H less their control variates.
  const Matrix& values() const { return h_; }

  /// Measures each group's mean and its noise at its theta. NaN marks a field that is not finite.
  void centre(CommonSample& sample, const Indices& groups) {
    Matrix points = thetas(sample, groups);
    Matrix& h = evaluate(sample, groups, points, true);
    Index first = 0;
    for (const Index group : groups) {
      Linearization& model = models[group];
      describe(sample, group, h, first);
      if (model.slope.known && is_bounded(bounds_)) find_newton_root(model);
      first += sample.rows(group);
    }
  }

  /// Measures the slope of each group, which must be centred, and finds its Newton step.
  void differentiate(CommonSample& sample, const Indices& groups) {
    if (groups.empty()) return;
    work_.resize(models.size());
    for (const Index group : groups) prepare(models[group], work_[group]);
    for (Index j = 0; j < sample.shape().theta; ++j) {
      Indices open;
      for (const Index group : groups) {
        if (!models[group].search.at_jump[j]) open.push_back(group);
        work_[group].search.emplace(2 * settings.width, settings.slack,
                                    sample.is_serial() ? most_chain_tries : most_tries);
      }
      while (!open.empty()) open = try_steps(sample, open, j);
      for (const Index group : groups) {
        double& most = models[group].slope.second_difference;
        most = std::max(most, std::exchange(work_[group].raw_second, 0));
      }
    }
    for (const Index group : groups) conclude(models[group], work_[group]);
  }

 protected:
  /// A column for each group.
  Matrix thetas(const CommonSample& sample, const Indices& groups) const {
    Matrix points(sample.shape().theta, static_cast<Index>(groups.size()));
    for (Index k = 0; k < points.cols(); ++k) {
      std::copy_n(models[groups[k]].theta.data(), points.rows(), &points(0, k));
    }
    return points;
  }

  /// `CommonSample::evaluate`, once the points are projected on the bounds. The next call
  /// overwrites it.
  Matrix& evaluate(CommonSample& sample, const Indices& groups, Matrix& points, bool central) {
    for (Index k = 0; is_bounded(bounds_) && k < points.cols(); ++k)
      project(bounds_, points.col(k));
    if (!groups.empty()) sample.evaluate(groups, points, central, h_);
    return h_;
  }

 private:
  static constexpr int most_tries = 40;       ///< Of a step's length: they span all doubles.
  static constexpr int most_chain_tries = 8;  ///< Each costs two runs of the chains.
  /// A mean with no noise needs only a step that is clear of rounding, as a share of theta's scale.
  static constexpr double noiseless_step = 1e-6;
  /// Empirical: over four standard errors, a mean whose second difference passes this share of its
  /// first is too curved for a Newton step. A lower share starts needless searches, and a higher
  /// one lets in the bias of the curve.
  static constexpr double most_second_difference = 0.6;
  static constexpr double usual_effect = 4;  ///< That of a step of the default width, both ways.

  /// One group's differences so far, a column a step.
  struct Work {
    Matrix theta_changes;
    Matrix mean_changes;
    Vector linear_ranges;
    Vector second_differences;  ///< Over the first, as for a step of two standard errors each way.
    double raw_second = 0;      ///< The last of them, for the step as it is.
    std::optional<Cholesky> noise;
    std::optional<StepSearch> search;
  };

  void describe(const CommonSample& sample, Index group, Matrix& h, Index first) {
    FieldMean& field = models[group].field;
    const Shape& shape = sample.shape();
    const Index n = sample.rows(group);
    field.mean.resize(shape.theta);
    field.std_error.resize(shape.theta);
    field.inflation = 1;
    for (Index j = 0; j < shape.theta; ++j) {
      const SampleMean found = sample.mean_of(&h(first, j), group);
      if (j == 0) field.first_row = found;
      field.mean[j] = found.mean;
      field.std_error[j] = found.std_error;
      if (!sample.is_serial()) continue;
      field.inflation = std::max(field.inflation, serial_inflation(&h(first, j), n));
    }
    field.controlled = field.mean;
    if (!field.is_finite()) return;
    constexpr Index rows_a_coefficient = 4;  // With fewer, the regression adds to the noise.
    const bool controls = shape.controls > 0 && n / 2 >= rows_a_coefficient * (shape.controls + 1);
    if (controls) control_by_halves(shape, sample.draws(group), h, first, n);
    field.half_difference.setZero(shape.theta);
    for (Index j = 0; j < shape.theta; ++j) {
      if (controls) field.controlled[j] = sample_mean(&h(first, j), n).mean;
      if (!settings.halves || n < 2) continue;
      field.half_difference[j] = sample_mean(&h(first, j), n / 2).mean - field.controlled[j];
    }
    if (shape.theta == 1 && !controls) {
      field.covariance.setConstant(1, 1, std::pow(field.std_error[0], 2));
      return;
    }
    Design centred;
    centred.reset(n, shape.theta);
    for (Index j = 0; j < shape.theta; ++j) {
      const bool noisy = field.std_error[j] > 0;
      centred[j] = {&h(first, j), noisy ? 1.0 : 0.0, noisy ? -field.controlled[j] : 0};
    }
    field.covariance.setZero(shape.theta, shape.theta);
    add_gram(centred, nullptr, field.covariance);
    mirror(field.covariance);
    field.covariance *= field.inflation / static_cast<double>(n * std::max<Index>(n - 1, 1));
  }

  void prepare(Linearization& model, Work& work) const {
    constexpr double least_roundings = 45;  // Of theta in a step. Fewer barely move it.
    const Index size = model.theta.size();
    const bool noiseless = model.field.noiseless_rows() == size;
    const bool along_axes =
        noiseless || model.search.any_jump() || is_on_boundary(bounds_, model.theta);
    model.slope.tolerance.setZero(size);
    model.slope.column_sizes.setZero(size);
    model.slope.second_difference = 0;
    work.theta_changes.setZero(size, size);
    work.mean_changes.setZero(size, size);
    work.linear_ranges.setZero(size);
    work.second_differences.setZero(size);
    for (Index j = 0; j < size; ++j) {
      double length = row_norm(model.steps, j);
      if (noiseless) length = noiseless_step * std::max(std::abs(model.theta[j]), length);
      for (Index k = 0; along_axes && k < size; ++k) model.steps(j, k) = j == k ? length : 0;
      const double least =
          std::max(least_roundings * epsilon * std::abs(model.theta[j]), StepSearch::shortest);
      if (!(length >= least)) model.steps(j, j) = least;
      work.theta_changes(j, j) = 1;
      if (!model.search.at_jump[j]) continue;
      work.mean_changes(j, j) = 1;
      model.slope.column_sizes[j] = work.linear_ranges[j] = infinity;
    }
    if (size > 1) work.noise = model.noise_factor(model.search.at_jump);
  }

  /// One try of step j on the open groups. Returns those that want another length.
  Indices try_steps(CommonSample& sample, const Indices& open, Index j) {
    const Index size = sample.shape().theta;
    Matrix lower = thetas(sample, open);
    Matrix upper = lower;
    for (Index k = 0; k < lower.cols(); ++k) {
      kernel.add_scaled(-1, &models[open[k]].steps(0, j), &lower(0, k), size);
      kernel.add_scaled(1, &models[open[k]].steps(0, j), &upper(0, k), size);
    }
    below_.swap(evaluate(sample, open, lower, false));
    Matrix& change = evaluate(sample, open, upper, false);
    kernel.add_scaled(-1, below_.data(), change.data(), change.size());
    kernel.add_scaled(-1, lower.data(), upper.data(), upper.size());
    Indices again;
    for (Index k = 0, first = 0; k < lower.cols(); first += sample.rows(open[k++])) {
      const double effect = measure(sample, open[k], j, {&upper(0, k), below_, change, first});
      Matrix& steps = models[open[k]].steps;
      const double length = std::sqrt(kernel.dot(&steps(0, j), &steps(0, j), size));
      const double factor = effect < 0 ? 1 : work_[open[k]].search->next_factor(effect, length);
      for (Index i = 0; i < size; ++i) steps(i, j) *= factor;
      if (factor != 1) again.push_back(open[k]);
    }
    return again;
  }

  /// One step's effect on each draw of a group, whose rows start at `first`.
  struct Difference {
    const double* theta_change;
    const Matrix& below;  ///< H at the lower end.
    Matrix& change;       ///< H at the upper end, less that.
    Index first;
  };

  /// Notes what a try of step j shows. Returns the change of the mean in standard errors: infinite
  /// if H is not finite, and negative if only rows with no noise moved, for which any length will
  /// do.
  double measure(const CommonSample& sample, Index group, Index j, const Difference& difference) {
    constexpr double rounding = 1e-9;      // Of a mean, as a share of it.
    constexpr double same_for_all = 1e-6;  // A change with this relative error has no noise.
    Linearization& model = models[group];
    Work& work = work_[group];
    const FieldMean& field = model.field;
    const Index size = model.theta.size();
    Vector change = Vector::Zero(size);
    SampleMean signal{0};
    Index strongest_row = 0;  // The noisy row that moved most, in its standard errors.
    SampleMean strongest{0};
    double strongest_effect = 0;
    bool noiseless_row_moved = false;
    for (Index i = 0; i < size; ++i) {
      if (model.search.at_jump[i]) continue;
      signal = sample.mean_of(&difference.change(difference.first, i), group);
      if (std::isnan(signal.mean)) return infinity;
      const double moved = std::abs(change[i] = signal.mean);
      if (field.std_error[i] > 0 && moved > strongest_effect * field.std_error[i]) {
        strongest_row = i, strongest = signal, strongest_effect = moved / field.std_error[i];
      }
      if (field.std_error[i] > 0 || !(moved > rounding * std::abs(field.mean[i]))) continue;
      noiseless_row_moved = true;
      if (work.search->is_first_try() && signal.std_error <= same_for_all * moved) {
        model.slope.tolerance[i] += moved;
      }
    }
    // A step that moves its own row alone, as a quantile's does, is judged by that row's noise.
    const bool alone = std::count(change.begin(), change.end(), 0.0) == size - 1 &&
                       strongest_row == j && strongest_effect > 0;
    if (alone) signal = strongest;
    const double effect = size > 1 && !alone
                              ? joint_effect(sample, group, difference, change, signal)
                              : strongest_effect;
    if (effect == 0 && !noiseless_row_moved) return 0;
    const bool central = is_central(model, j, difference.theta_change);
    const bool plateau = central && effect > 0 && effect < StepSearch::least_effect;
    for (Index i = 0; i < size; ++i) {
      work.theta_changes(i, j) = difference.theta_change[i];
      work.mean_changes(i, j) = plateau ? 0 : change[i];
    }
    const double effective_size = model.slope.column_sizes[j] =
        std::min(std::pow(signal.mean / signal.std_error, 2), FieldSlope::most_size);
    // h(theta + step) - 2 h(theta) + h(theta - step), in the strongest row.
    const double below =
        sample_mean(&difference.below(difference.first, strongest_row), sample.rows(group)).mean;
    const double second = 2 * (below - field.mean[strongest_row]) + change[strongest_row];
    model.slope.curvature = size == 1 && central ? second / std::pow(model.steps(0, 0), 2) : 0;
    work.second_differences[j] =
        central ? second_over_first(second, strongest, strongest_effect) : 0;
    work.raw_second = work.second_differences[j] * strongest_effect / usual_effect;
    work.linear_ranges[j] =
        std::min(effective_size / std::max(effect, 1.0), 1 / work.second_differences[j]);
    return effect > 0 ? effect : -1;
  }

  /// Whether the bounds and rounding left both halves of step j whole, within 1%.
  static bool is_central(const Linearization& model, Index j, const double* theta_change) {
    double lost = 0;
    double whole = 0;
    for (Index i = 0; i < model.theta.size(); ++i) {
      lost += std::pow(theta_change[i] - 2 * model.steps(i, j), 2);
      whole += std::pow(2 * model.steps(i, j), 2);
    }
    return lost <= 0.01 * 0.01 * whole;
  }

  /// The part of a second difference that passes three standard errors, over the first difference.
  /// The ratio grows with the step, and is scaled to a change of four standard errors of the mean.
  static double second_over_first(double second, const SampleMean& first, double effect) {
    constexpr double least_scaled = 0.5;  // Scaling up a smaller effect would magnify its noise.
    constexpr double noise_errors = 3;    // Noise alone seldom passes so many.
    if (!(effect > least_scaled)) return 0;
    return std::max(std::abs(second) - noise_errors * first.std_error, 0.0) / std::abs(first.mean) *
           usual_effect / effect;
  }

  /// The Mahalanobis length sqrt(d' C^-1 d) of the mean's change d. `signal` becomes the mean of
  /// the draws' changes along C^-1 d, whose relative error is that of the step as a whole.
  double joint_effect(const CommonSample& sample, Index group, const Difference& difference,
                      const Vector& change, SampleMean& signal) const {
    const Cholesky& noise = *work_[group].noise;
    const Vector whitened = noise.solve_lower(change);
    const double effect = whitened.norm();
    const Vector direction = effect > 0 ? noise.solve_transposed(whitened) : change;
    Vector along = Vector::Zero(sample.rows(group));
    for (Index i = 0; i < change.size(); ++i) {
      const double* column = &difference.change(difference.first, i);
      kernel.add_scaled(direction[i], column, along.data(), along.size());
    }
    signal = sample.mean_of(along.data(), group);
    return effect;
  }

  void conclude(Linearization& model, const Work& work) const {
    FieldSlope& slope = model.slope;
    slope.known = invert(work.theta_changes, slope.to_steps);
    slope.matrix = product(work.mean_changes, slope.to_steps);
    if (slope.known) find_newton_root(model);
    const bool held = slope.known && model.newton.is_held();
    const Vector margins =
        held ? bound_margins(bounds_, model.through(model.theta, model.field.mean), model.newton,
                             model.field.covariance)
             : Vector();
    slope.effective_size = FieldSlope::most_size;
    slope.linear_range = model.search.jump_range;
    slope.nonlinear = false;
    for (Index j = 0; j < model.theta.size(); ++j) {
      if (held && margins[j] < -clear_margin) continue;
      slope.effective_size = std::min(slope.effective_size, slope.column_sizes[j]);
      slope.linear_range = std::min(slope.linear_range, work.linear_ranges[j]);
      slope.nonlinear = slope.nonlinear || work.second_differences[j] > most_second_difference;
    }
  }

  void find_newton_root(Linearization& model) const {
    model.newton = linear_root(bounds_, model.through(model.theta, model.field.mean), model.theta);
    model.slope.known = model.newton.exists;
  }

  Bounds bounds_;
  std::vector<Work> work_;
  Matrix h_;  ///< This and the next are kept, since fresh memory of their size must be paged in.
  Matrix below_;
};

}  // namespace sacpp::detail
