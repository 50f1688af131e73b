
#include "sacpp/solvers/gradient_descent.hpp"
#include "sacpp/solvers/options.hpp"
#include "sacpp/solvers/result.hpp"
#include "tables.hpp"

namespace sacpp::bindings {
namespace {

void bind_estimator_options(py::module_& module) {
  py::enum_<NanPolicy>(module, "NanPolicy")
      .value("raise_", NanPolicy::raise)
      .value("omit", NanPolicy::omit);
  py::enum_<CovType>(module, "CovType")
      .value("robust", CovType::robust)
      .value("classical", CovType::classical)
      .value("serial", CovType::serial);
  py::class_<Options>(module, "Options")
      .def(py::init<>())
      .def_readwrite("method", &Options::method)
      .def_readwrite("step", &Options::step)
      .def_readwrite("theta0", &Options::theta0)
      .def_readwrite("nan_policy", &Options::nan_policy)
      .def_readwrite("cov_type", &Options::cov_type)
      .def_readwrite("n_jobs", &Options::n_jobs)
      .def_readwrite("fit_intercept", &Options::fit_intercept)
      .def_readwrite("penalty", &Options::penalty)
      .def_readwrite("levels", &Options::levels)
      .def_readwrite("std_errors", &Options::std_errors)
      .def_readwrite("reservoir_size", &Options::reservoir_size);
}

void bind_parts(py::module_& module) {
  bind_estimator_options(module);
  py::class_<Windows>(module, "Windows")
      .def(py::init<py::function, Index, Index, Index>(), "convert"_a, "rows"_a, "cols"_a,
           "length"_a);

  py::class_<Result>(module, "Result")
      .def_readonly("estimate", &Result::estimate)
      .def_property_readonly("std_error", [](const Result& result) { return result.errors.values; })
      .def_readonly("no_errors", &Result::no_errors)
      .def_readonly("companion", &Result::companion)
      .def_readonly("collinear", &Result::collinear)
      .def_readonly("separated", &Result::separated)
      .def_readonly("converged", &Result::converged)
      .def_property_readonly("settled", [](const Result& result) {
        return result.converged && result.collinear.empty() && result.separated.empty();
      });
  // Whether each value is 0, 1 or missing.
  module.def("are_labels", [](const py::array& y) {
    const Panel panel = prepared_panel(y);
    Vector part;
    for (Index first = 0; first < panel.rows(); first += part.size()) {
      part.resize(std::min<Index>(panel.rows() - first, 1024));
      panel.read(first, part);
      for (double& label : part) label = std::isnan(label) ? 0 : label;
      if (!Screen::are_labels(part)) return false;
    }
    return true;
  });

  module.def("gradient_descent", [](const py::function& gradient, const Vector& theta0,
                                    PowerStep step, Count max_iter, double tol, Bounds bounds) {
    const auto at = [&](const Vector& theta) {
      return call(gradient, Vector(theta)).cast<Vector>();
    };
    const Descent run = gradient_descent(at, theta0, step, max_iter, tol, std::move(bounds));
    return std::tuple(run.theta, run.iterations, run.converged);
  });
}

const Topic topic(Topic::parts, bind_parts);

}  // namespace
}  // namespace sacpp::bindings
