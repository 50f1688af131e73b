#pragma once

#include "sacpp/detail/objective/distance.hpp"
#include "sacpp/detail/objective/regression.hpp"

namespace sacpp::detail {

/// That of the specification's loss or, without one, of the geometric median.
inline std::shared_ptr<const Objective> objective_of(const Specification& spec) {
  if (!spec.is_regression()) return std::make_shared<DistanceObjective>(spec);
  const Smoothness smoothness = spec.loss->properties().smoothness;
  if (smoothness == Smoothness::piecewise_linear) {
    return std::make_shared<KinkedRegressionObjective>(spec, Objective::Kind::piecewise_linear);
  }
  return std::make_shared<RegressionObjective>(spec, smoothness == Smoothness::quadratic
                                                         ? Objective::Kind::quadratic
                                                         : Objective::Kind::smooth);
}

}  // namespace sacpp::detail
