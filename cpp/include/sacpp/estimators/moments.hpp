#pragma once

#include "sacpp/estimators/estimator.hpp"
#include "sacpp/estimators/textbook.hpp"
#include "sacpp/summaries/covariance.hpp"

namespace sacpp {

/// The running mean needs no scaling: it is the recursion with a step of 1 / t.
struct MeanModel : PlainModel {
  static constexpr const char* kind = "Mean";
  using Default = Stream<MeanSummary>;
  using SelfScaled = Default;
  using Textbook = sacpp::Textbook<LocationStep<fields::Mean>>;
};

/// Every method is the centred recursion, whose step is 1 / t.
struct CovarianceModel : PlainModel {
  static constexpr const char* kind = "Covariance";
  using Default = Stream<CovarianceSummary>;
  using SelfScaled = Default;
  using Textbook = Default;

  static Index size(Index features, const Options& /*options*/) { return features * features; }

  static void validate(const Options& options) {
    require(!options.step, "Covariance takes no step: its recursion is exact");
  }
};

/// The mean of each column; `result().companion` holds the unbiased variances.
using Mean = Estimator<MeanModel>;

/// The unbiased covariance; `result().companion` holds the means.
using Covariance = Estimator<CovarianceModel>;

}  // namespace sacpp
