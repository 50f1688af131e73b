#include "built_in_fields.hpp"

#include "sacpp/fields/expected_shortfall.hpp"
#include "sacpp/fields/geometric_median.hpp"
#include "sacpp/fields/mean.hpp"

namespace sacpp::bindings {

std::shared_ptr<const Field> mean_field() { return std::make_shared<BuiltIn<fields::Mean>>(); }

std::shared_ptr<const Field> quantile_field(double level) {
  return std::make_shared<BuiltIn<fields::Quantile>>(fields::Quantile(level));
}

std::shared_ptr<const Field> quantiles_field(const std::vector<double>& levels) {
  return std::make_shared<BuiltIn<fields::Quantiles>>(fields::Quantiles(levels));
}

std::shared_ptr<const Field> expected_shortfall_field(double level) {
  return std::make_shared<BuiltIn<fields::ExpectedShortfall>>(fields::ExpectedShortfall(level));
}

std::shared_ptr<const Field> geometric_median_field() {
  return std::make_shared<BuiltIn<fields::GeometricMedian>>();
}

}  // namespace sacpp::bindings
