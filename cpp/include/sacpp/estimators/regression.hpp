#pragma once

#include <memory>
#include <type_traits>

#include "sacpp/detail/methods/checked_average.hpp"
#include "sacpp/detail/methods/stream.hpp"
#include "sacpp/detail/methods/textbook.hpp"
#include "sacpp/detail/objective/objectives.hpp"
#include "sacpp/detail/summaries/least_squares.hpp"
#include "sacpp/detail/summaries/m_estimate.hpp"
#include "sacpp/detail/summaries/self_scaled.hpp"
#include "sacpp/estimators/estimator.hpp"
#include "sacpp/estimators/prediction.hpp"

namespace sacpp {
namespace detail {

/// Every method of a regression, for any loss.
struct RegressionModel : Model {
  using Model::Model;

  std::unique_ptr<MethodState> method(const Specification& spec,
                                      const Options& options) const final {
    std::unique_ptr<MethodState> state = own_method(spec, options);
    if (options.method != Method::averaged || spec.is_wide()) return state;
    return std::make_unique<CheckedAverage>(std::move(state), spec);
  }

 private:
  static std::unique_ptr<MethodState> own_method(const Specification& spec,
                                                 const Options& options) {
    if (is_textbook(options)) {
      return std::make_unique<Textbook>(
          spec, spec.size(), [spec] { return std::make_unique<LossStepper>(spec); }, options);
    }
    if (options.method == Method::averaged) {
      const auto layout =
          spec.layout ? std::make_shared<Layout>(Coding(spec.features).layout({}, {})) : nullptr;
      return stream_of(spec.columns(), SelfScaled(objective_of(spec.with(layout)), options));
    }
    const std::shared_ptr<const Objective> objective = objective_of(spec);
    if (objective->kind() == Objective::Kind::quadratic && !spec.layout && !spec.clustered) {
      return stream_of(spec.columns(), LeastSquares(objective, options));
    }
    return stream_of(spec.columns(), MEstimate(objective, options));
  }
};

template <class OwnLoss>
struct ModelOf final : RegressionModel {
  static constexpr const char* name = OwnLoss::kind;
  ModelOf() : RegressionModel(name) {}

  std::shared_ptr<const Loss> loss([[maybe_unused]] const Options& options) const override {
    if constexpr (std::is_constructible_v<OwnLoss, const Options&>) {
      return std::make_shared<OwnLoss>(options);
    } else {
      return std::make_shared<OwnLoss>();
    }
  }
};

}  // namespace detail

/// The regression that minimises a subclass of `Loss`. That has a `static constexpr const char*
/// kind`, the estimator's name, and is made from nothing or from the `Options`.
template <class OwnLoss>
using Regression = Estimator<detail::ModelOf<OwnLoss>>;

}  // namespace sacpp
