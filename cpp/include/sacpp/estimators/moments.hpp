#pragma once

#include "sacpp/detail/methods/stream.hpp"
#include "sacpp/detail/methods/textbook.hpp"
#include "sacpp/detail/summaries/covariance.hpp"
#include "sacpp/estimators/estimator.hpp"
#include "sacpp/fields/mean.hpp"

namespace sacpp {
namespace detail {

/// The running mean needs no scaling: it is the recursion with a step of 1 / t.
struct MeanModel final : Model {
  static constexpr const char* name = "Mean";
  MeanModel() : Model(name) {}

  Index max_features(const Options& /*options*/) const override { return max_columns; }
  bool takes_clusters(const Options& options) const override { return !is_textbook(options); }

  std::unique_ptr<MethodState> method(const Specification& spec,
                                      const Options& options) const override {
    if (is_textbook(options))
      return textbook_locations(std::vector<fields::Mean>(1), spec, options, true);
    return stream_of(spec.features, MeanSummary(spec.features, options, spec.clustered));
  }
};

/// Every method is the centred recursion, whose step is 1 / t.
struct CovarianceModel final : Model {
  static constexpr const char* name = "Covariance";
  CovarianceModel() : Model(name) {}

  void validate(const Options& options) const override {
    require(!options.step, "Covariance takes no step: its recursion is exact");
  }

  Index max_features(const Options& /*options*/) const override { return max_matrix_columns; }
  bool takes_clusters(const Options& /*options*/) const override { return false; }

  Index size(const Specification& spec, const Options& /*options*/) const override {
    return spec.features * spec.features;
  }

  std::unique_ptr<MethodState> method(const Specification& spec,
                                      const Options& options) const override {
    return stream_of(spec.features, CovarianceSummary(spec.features, options));
  }
};

}  // namespace detail

/// The mean of each column; `result().companion` holds the unbiased variances.
using Mean = Estimator<detail::MeanModel>;

/// The unbiased covariance; `result().companion` holds the means.
using Covariance = Estimator<detail::CovarianceModel>;

}  // namespace sacpp
