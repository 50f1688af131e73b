#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "sacpp/detail/data/specification.hpp"

namespace sacpp::detail {

/// The last step of a recursion, for a stepper that looks ahead. It only decides how the next step
/// rounds, so that a stream gives the same bits wherever it is cut. Empty where there is none.
struct LastStep {
  Vector before;
  Vector row;
  double slope = 0;
  double gain = 0;
  double shrink = 1;

  template <class Archive>
  void serialize(Archive& archive, const Specification& spec) {
    archive("before", before)("row", row)("slope", slope)("gain", gain)("shrink", shrink);
    archive.expect(before.size() == 0 ||
                   (before.size() == spec.size() && row.size() == spec.features));
  }
};

/// Takes `RowSteps` along one field H(theta, row).
class RowStepper {
 public:
  virtual ~RowStepper() = default;
  virtual void take(const RowSteps& steps, LastStep& last) = 0;
};

/// H is the gradient of a loss: its derivative in each predictor, times the regressors.
class LossStepper final : public RowStepper {
 public:
  explicit LossStepper(const Specification& spec)
      : spec_(spec), eta_(spec.predictors()), gradient_(spec.predictors()) {}

  void take(const RowSteps& steps, LastStep& last) override {
    if (steps.sparse) {
      for (Index first = 0; first < steps.count;) first = take_sparse(steps, first);
    } else if (eta_.size() > 1) {
      for (Index k = 0; k < steps.count; ++k) take_several(steps, steps.at[k]);
    } else {
      take_single(steps, last);
    }
  }

 private:
  /// Dense rows and one predictor.
  void take_single(const RowSteps& steps, LastStep& last) const {
    ScalarGradient gradient{nullptr, spec_.loss.get()};
    if (spec_.loss->properties().smoothness != Smoothness::quadratic) {
      gradient.of = [](const void* loss, double eta, double y) {
        return static_cast<const Loss*>(loss)->gradient_at(eta, y);
      };
    }
    if (last.before.size() == 0)
      last = {Vector::Map(steps.theta, spec_.size()), Vector::Zero(spec_.features)};
    StepBefore view{last.before.data(), last.row.data(), last.slope, last.gain, last.shrink};
    kernel.step_through_rows(steps, spec_.intercept, gradient, view);
    last.slope = view.slope;
    last.gain = view.gain;
    last.shrink = view.shrink;
  }

  /// Of one predictor, in a vector that is laid out as theta is.
  Eigen::Map<Array> coefficients(double* all, Index predictor) const {
    return {all + predictor * spec_.width() + Index{spec_.intercept}, spec_.features};
  }

  /// Given each predictor's coef'x in `eta_`, sets `gradient_` and moves the intercepts.
  void step_intercepts(const RowSteps& steps, const RowStep& step) {
    for (Index k = 0; k < eta_.size(); ++k) {
      eta_[k] += (spec_.intercept ? steps.theta[k * spec_.width()] : 0) +
                 (steps.offsets != nullptr ? steps.offsets[step.row] : 0);
    }
    if (eta_.size() == 1) {
      gradient_[0] = spec_.loss->gradient_at(eta_[0], steps.y[step.row]);
    } else {
      y_.setConstant(1, steps.y[step.row]);
      curvature_.resize(eta_.size() * eta_.size());
      spec_.loss->derivatives(eta_, y_, gradient_, curvature_);
    }
    for (Index k = 0; spec_.intercept && k < eta_.size(); ++k) {
      double& intercept = steps.theta[k * spec_.width()];
      intercept -= step.gain * gradient_[k];
      if (steps.sum != nullptr) steps.sum[k * spec_.width()] += step.weight * intercept;
    }
  }

  /// A dense row and several predictors.
  void take_several(const RowSteps& steps, const RowStep& step) {
    const Index features = spec_.features;
    const double* const x = steps.x.data + step.row * features;
    for (Index k = 0; k < eta_.size(); ++k)
      eta_[k] = kernel.dot(coefficients(steps.theta, k).data(), x, features);
    step_intercepts(steps, step);
    for (Index k = 0; k < eta_.size(); ++k) {
      auto coef = coefficients(steps.theta, k);
      kernel.add_scaled(-step.gain * gradient_[k], x, coef.data(), features);
      if (step.shrink < 1) coef *= step.shrink;
      if (steps.sum != nullptr)
        kernel.add_scaled(step.weight, coef.data(), coefficients(steps.sum, k).data(), features);
    }
  }

  /// Takes steps from `first` on at the cost of their non-zeros, and returns their end. Meanwhile
  /// the coefficients are c_t v_t, where c_t is the product of the shrinks. With a_t = sum_(s <= t)
  /// w_s c_s, summation by parts gives sum_t w_t c_t v_t = a_T v_T - sum_t a_(t-1) (v_t - v_(t-1)).
  Index take_sparse(const RowSteps& steps, Index first) {
    constexpr double least_scale = 1e-3;  // The sum loses the digits that c has lost.
    double scale = 1;                     // c
    double owed = 0;                      // a
    for (; first < steps.count && scale > least_scale; ++first) {
      const RowStep& step = steps.at[first];
      const SparseRows row = steps.sparse.from(step.row);
      for (Index k = 0; k < eta_.size(); ++k) {
        const auto v = coefficients(steps.theta, k);
        double product = 0;
        for (int e = row.starts[0]; e < row.starts[1]; ++e)
          product += row.values[e] * v[row.columns[e]];
        eta_[k] = scale * product;
      }
      step_intercepts(steps, step);
      for (Index k = 0; k < eta_.size(); ++k) {
        const auto add_row = [&](double factor, Eigen::Map<Array> to) {
          for (int e = row.starts[0]; e < row.starts[1]; ++e)
            to[row.columns[e]] += factor * row.values[e];
        };
        const double length = step.gain * gradient_[k] / scale;
        add_row(-length, coefficients(steps.theta, k));
        if (steps.sum != nullptr) add_row(owed * length, coefficients(steps.sum, k));
      }
      scale *= step.shrink;
      owed += step.weight * scale;
    }
    for (Index k = 0; k < eta_.size(); ++k) {
      if (steps.sum != nullptr) coefficients(steps.sum, k) += owed * coefficients(steps.theta, k);
      if (scale < 1) coefficients(steps.theta, k) *= scale;
    }
    return first;
  }

  Specification spec_;
  Array eta_, gradient_, y_, curvature_;
};

/// H is formulas of `sacpp::fields` side by side, each for a location of its own.
template <class Formula>
class LocationStepper final : public RowStepper {
 public:
  explicit LocationStepper(std::vector<Formula> formulas) : formulas_(std::move(formulas)) {}

  void take(const RowSteps& steps, LastStep& /*last*/) override {
    const Index features = steps.x.rows;
    h_.resize(features);
    for (Index k = 0; k < steps.count; ++k) {
      const RowStep& step = steps.at[k];
      Index first = 0;
      for (const Formula& formula : formulas_) {
        auto theta = Vector::Map(steps.theta + first, features);
        formula(theta, Vector::Map(steps.x.data + step.row * features, features),
                Vector::Map(h_.data(), features));
        theta -= step.gain * h_;
        if (steps.sum != nullptr) Vector::Map(steps.sum + first, features) += step.weight * theta;
        first += features;
      }
    }
  }

 private:
  std::vector<Formula> formulas_;
  Vector h_;
};

}  // namespace sacpp::detail
