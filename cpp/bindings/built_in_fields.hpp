#pragma once

#include <memory>

#include "sacpp/roots/field.hpp"

// The fields of `sacpp.fields`. They are compiled apart, since their loops need the vectoriser.

namespace sacpp::bindings {

std::shared_ptr<const Field> mean_field();
std::shared_ptr<const Field> quantile_field(double level);
std::shared_ptr<const Field> quantiles_field(const std::vector<double>& levels);
std::shared_ptr<const Field> expected_shortfall_field(double level);
std::shared_ptr<const Field> geometric_median_field();

}  // namespace sacpp::bindings
