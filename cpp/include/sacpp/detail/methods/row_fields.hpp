#pragma once

#include <memory>
#include <vector>

#include "sacpp/detail/data/specification.hpp"

namespace sacpp::detail {

/// One row of a stream: its X, and what goes with it.
struct Row {
  const double* x;
  double y = 0;
  double offset = 0;
};

/// H(theta, row), for a recursion that takes one row a step.
class RowField {
 public:
  /// gain * H = length * direction. The direction lasts until the next call.
  struct Step {
    double length;
    const double* direction;
  };

  virtual ~RowField() = default;
  virtual Step at(const Vector& theta, const Row& row, double gain) = 0;

  /// Whether each direction starts with a 1 that is not stored: that of an intercept.
  bool leads_with_one = false;
};

/// The gradient of a loss: its derivative in each predictor, times the regressors.
class LossField final : public RowField {
 public:
  explicit LossField(const Specification& spec)
      : loss_(spec.loss),
        features_(spec.features),
        intercept_(spec.intercept),
        eta_(spec.predictors()) {
    leads_with_one = intercept_ && eta_.size() == 1;
  }

  Step at(const Vector& theta, const Row& row, double gain) override {
    const Index width = features_ + Index{intercept_};
    const auto predictor = [&](const double* coef) {
      return kernel.dot(coef + Index{intercept_}, row.x, features_) +
             ((intercept_ ? *coef : 0) + row.offset);
    };
    if (eta_.size() == 1) return {gain * loss_->gradient_at(predictor(theta.data()), row.y), row.x};
    for (Index k = 0; k < eta_.size(); ++k) eta_[k] = predictor(&theta[k * width]);
    y_.setConstant(1, row.y);
    gradient_.resize(eta_.size());
    curvature_.resize(eta_.size() * eta_.size());
    loss_->derivatives(eta_, y_, gradient_, curvature_);
    h_.setZero(theta.size());
    for (Index k = 0; k < eta_.size(); ++k) {
      if (intercept_) h_[k * width] = gradient_[k];
      kernel.add_scaled(gradient_[k], row.x, &h_[k * width + Index{intercept_}], features_);
    }
    return {gain, h_.data()};
  }

 private:
  std::shared_ptr<const Loss> loss_;
  Index features_;
  bool intercept_;
  Array eta_, y_, gradient_, curvature_;
  Vector h_;
};

/// Formulas of `sacpp::fields` side by side, each for a location of its own.
template <class Formula>
class LocationFields final : public RowField {
 public:
  LocationFields(std::vector<Formula> formulas, Index features)
      : formulas_(std::move(formulas)), features_(features) {}

  Step at(const Vector& theta, const Row& row, double gain) override {
    h_.resize(theta.size());
    Index first = 0;
    for (const Formula& formula : formulas_) {
      formula(Vector::Map(&theta[first], features_), Vector::Map(row.x, features_),
              Vector::Map(&h_[first], features_));
      first += features_;
    }
    return {gain, h_.data()};
  }

 private:
  std::vector<Formula> formulas_;
  Index features_;
  Vector h_;
};

}  // namespace sacpp::detail
