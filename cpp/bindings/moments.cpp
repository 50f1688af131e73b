#include "sacpp/estimators/moments.hpp"

#include "estimator.hpp"

namespace sacpp::bindings {
namespace {

const Topic topic(Topic::objects, [](py::module_& module) {
  bind_estimator<MeanModel>(module);
  bind_estimator<CovarianceModel>(module);
});

}  // namespace
}  // namespace sacpp::bindings
