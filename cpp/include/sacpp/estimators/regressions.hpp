#pragma once

#include <memory>

#include "sacpp/estimators/regression.hpp"
#include "sacpp/losses/logistic.hpp"
#include "sacpp/losses/multinomial.hpp"
#include "sacpp/losses/pinball.hpp"
#include "sacpp/losses/squared.hpp"
#include "sacpp/losses/tweedie.hpp"

namespace sacpp::detail {

struct LogisticModel final : RegressionModel {
  static constexpr const char* name = losses::Logistic::kind;
  LogisticModel() : RegressionModel(name) {}

  std::shared_ptr<const Loss> loss(const Options& options) const override {
    if (options.classes == 2) return std::make_shared<losses::Logistic>();
    return std::make_shared<losses::Multinomial>(options.classes);
  }
};

}  // namespace sacpp::detail

namespace sacpp {

using LinearRegression = Regression<losses::Squared>;
/// y is a class, from 0 to `Options::classes` - 1. Class 0 is the reference.
using LogisticRegression = Estimator<detail::LogisticModel>;
/// The conditional quantile at the one entry of `Options::levels`.
using QuantileRegression = Regression<losses::Pinball>;

// These have a log link.
using PoissonRegression = Regression<losses::Poisson>;
using GammaRegression = Regression<losses::Gamma>;
/// Of `Options::power`.
using TweedieRegression = Regression<losses::Tweedie>;

}  // namespace sacpp
