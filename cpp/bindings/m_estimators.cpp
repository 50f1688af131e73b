// These estimators share their solvers, which one file compiles once.

#include "estimator.hpp"
#include "sacpp/estimators/locations.hpp"
#include "sacpp/estimators/regressions.hpp"

namespace sacpp::bindings {
namespace {

template <class Model>
void bind_regression(py::module_& module) {
  bind_estimator<Model>(module).def(
      "predict", [](Guarded<Estimator<Model>>& self, const Panels& x) {
        const Table table = table_of(x);
        return self.work([&](const Estimator<Model>& model) { return predict(model, table); });
      });
}

const Topic topic(Topic::objects, [](py::module_& module) {
  bind_estimator<QuantileModel>(module);
  bind_estimator<GeometricMedianModel>(module);
  bind_regression<LinearModel>(module);
  bind_regression<LogisticModel>(module);
  bind_regression<QuantileRegressionModel>(module);
  module.def("class_probabilities", class_probabilities, py::call_guard<NoGil>());
  module.def("weiszfeld", [](const Panels& x, const std::optional<py::array>& weights,
                             const Vector& theta0, double tol, int max_iter) {
    const Table table = table_of(x, {}, weights);
    const WeiszfeldRun run = without_gil([&] { return weiszfeld(table, theta0, tol, max_iter); });
    return std::tuple(run.theta, run.iterations, run.converged);
  });
});

}  // namespace
}  // namespace sacpp::bindings
