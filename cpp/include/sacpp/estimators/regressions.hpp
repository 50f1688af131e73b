#pragma once

#include "sacpp/estimators/regression.hpp"
#include "sacpp/losses/logistic.hpp"
#include "sacpp/losses/pinball.hpp"
#include "sacpp/losses/squared.hpp"

namespace sacpp {

using LinearRegression = Regression<losses::Squared>;

/// y is 0 or 1.
using LogisticRegression = Regression<losses::Logistic>;

/// The conditional quantile at the one entry of `Options::levels`.
using QuantileRegression = Regression<losses::Pinball>;

}  // namespace sacpp
