#include "sacpp/estimators.hpp"

#include "plain_rows.hpp"
#include "sacpp/solvers/gradient_descent.hpp"

namespace sacpp::bindings {
namespace {

/// A new estimator needs only its line here.
const std::vector<AnyEstimator>& blank_estimators() {
  static const std::vector<AnyEstimator> all{
      Mean(),
      Covariance(),
      Quantile(),
      GeometricMedian(),
      LinearRegression(),
      LogisticRegression(),
      QuantileRegression(),
  };
  return all;
}

const detail::Model& model_named(const std::string& kind) {
  for (const AnyEstimator& blank : blank_estimators()) {
    if (kind == blank.model().kind()) return blank.model();
  }
  throw InputError("there is no estimator called " + kind);
}

using Column = std::optional<py::array>;

void bind_estimator_options(py::module_& module) {
  py::native_enum<NanPolicy>(module, "NanPolicy", "enum.Enum")
      .value("raise_", NanPolicy::raise)
      .value("omit", NanPolicy::omit)
      .finalize();
  py::native_enum<CovType>(module, "CovType", "enum.Enum")
      .value("robust", CovType::robust)
      .value("classical", CovType::classical)
      .value("serial", CovType::serial)
      .value("HC0", CovType::HC0)
      .finalize();
  py::native_enum<WeightType>(module, "WeightType", "enum.Enum")
      .value("sampling", WeightType::sampling)
      .value("frequency", WeightType::frequency)
      .finalize();
  py::class_<Options>(module, "Options")
      .def(py::init<>())
      .def_readwrite("method", &Options::method)
      .def_readwrite("step", &Options::step)
      .def_readwrite("theta0", &Options::theta0)
      .def_readwrite("nan_policy", &Options::nan_policy)
      .def_readwrite("cov_type", &Options::cov_type)
      .def_readwrite("weight_type", &Options::weight_type)
      .def_readwrite("n_jobs", &Options::n_jobs)
      .def_readwrite("fit_intercept", &Options::fit_intercept)
      .def_readwrite("penalty", &Options::penalty)
      .def_readwrite("levels", &Options::levels)
      .def_readwrite("std_errors", &Options::std_errors)
      .def_readwrite("reservoir_size", &Options::reservoir_size);
}

void bind_result(py::module_& module) {
  py::class_<Result>(module, "Result")
      .def_readonly("estimate", &Result::estimate)
      .def_readonly("std_error", &Result::std_error)
      .def_readonly("no_errors", &Result::no_errors)
      .def_readonly("companion", &Result::companion)
      .def_readonly("collinear", &Result::collinear)
      .def_readonly("separated", &Result::separated)
      .def_readonly("undetermined", &Result::undetermined)
      .def_readonly("streamed", &Result::streamed)
      .def_readonly("converged", &Result::converged)
      .def_property_readonly("settled", [](const Result& result) {
        return result.converged && result.collinear.empty() && result.separated.empty() &&
               result.undetermined.empty() && result.streamed.empty();
      });
}

/// Members of one type share a binding.
template <class Value>
auto getter(Value (AnyEstimator::*member)() const) {
  return [member](Estimator& self) {
    return self.peek([&](const AnyEstimator& core) { return (core.*member)(); });
  };
}

void bind_estimator(py::module_& module) {
  py::list kinds;
  for (const AnyEstimator& blank : blank_estimators()) kinds.append(blank.model().kind());
  module.attr("estimator_kinds") = kinds;

  static PyMethodDef row_method{
      "take_row", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(take_row_method)),
      METH_FASTCALL, "take_row(self, x: typing.Any, y: typing.Any) -> bool"};
  py::class_<Estimator> bound(module, "Estimator");
  bound.attr("take_row") = py::reinterpret_steal<py::object>(
      PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(bound.ptr()), &row_method));
  bound
      .def(py::init(
          [](const std::string& kind, const Options& options, std::vector<std::string> names) {
            AnyEstimator core(model_named(kind), options);
            core.set_names(std::move(names));
            return new Estimator(std::move(core));
          }))
      .def("to_bytes",
           [](Estimator& self, const std::string& note) {
             return py::bytes(self.work([&](const AnyEstimator& core) {
               return detail::seal(core.model().kind(), note, detail::Archive::save(core));
             }));
           })
      .def_static("from_bytes",
                  [](const py::bytes& bytes) {
                    const detail::Envelope envelope{std::string_view(bytes)};
                    AnyEstimator core(model_named(envelope.kind()), {});
                    detail::Value state = envelope.state();
                    detail::Archive::load(state, core);
                    return new Estimator(std::move(core));
                  })
      .def("__copy__",
           [](Estimator& self) {
             return new Estimator(self.work([](const AnyEstimator& core) { return core; }));
           })
      .def("take_chunk", take_chunk)
      .def("absorb",
           [](Estimator& self, const Panels& x, const Column& y, const Column& weights,
              bool exactly, const std::optional<Vector>& epsilons) {
             Table table = table_of(x, y, weights);
             if (epsilons) mark_converted(table, *epsilons);
             self.work(
                 [&](AnyEstimator& core) { exactly ? core.fit(table) : core.partial_fit(table); });
           })
      .def("merge",
           [](Estimator& self, Estimator& other) {
             // One lock at a time, so that two threads merging each way cannot deadlock.
             const AnyEstimator theirs = other.work([](const AnyEstimator& core) { return core; });
             self.work([&](AnyEstimator& core) { core.merge(theirs); });
           })
      .def("result",
           [](Estimator& self) {
             return self.work([](const AnyEstimator& core) { return core.result(); });
           })
      .def("conf_int",
           [](Estimator& self, double confidence) {
             return self.work([&](const AnyEstimator& core) { return core.conf_int(confidence); });
           })
      .def("predict",
           [](Estimator& self, const Panels& x, bool linear) {
             const Table table = table_of(x);
             return self.work([&](const AnyEstimator& core) {
               return linear ? linear_predictors(core, table) : fitted_values(core, table);
             });
           })
      .def("set_options",
           [](Estimator& self, const Options& options) {
             self.peek([&](AnyEstimator& core) { core.set_options(options); });
           })
      .def_property_readonly("options", getter(&AnyEstimator::options))
      .def_property_readonly("names", getter(&AnyEstimator::names))
      .def_property_readonly("n_features", getter(&AnyEstimator::n_features))
      .def_property_readonly("n_samples_seen", getter(&AnyEstimator::n_samples_seen))
      .def_property_readonly("n_omitted", getter(&AnyEstimator::n_omitted));
}

/// Whether each value is 0, 1 or missing.
bool are_labels(const py::array& y) {
  const Panel panel = prepared_panel(y);
  Matrix part;
  for (Index first = 0; first < panel.rows(); first += part.size()) {
    part.resize(std::min<Index>(panel.rows() - first, 1024), 1);
    panel.read(first, part);
    if (losses::Logistic().admits({part.data(), part.size()})) continue;
    std::replace_if(
        part.data(), part.data() + part.size(), [](double v) { return std::isnan(v); }, 0);
    if (!losses::Logistic().admits({part.data(), part.size()})) return false;
  }
  return true;
}

void bind_batch_solvers(py::module_& module) {
  module.def("weiszfeld", [](const Panels& x, const Column& weights, const Vector& theta0,
                             double tol, int max_iter) {
    const Table table = table_of(x, {}, weights);
    const WeiszfeldRun run = without_gil([&] { return weiszfeld(table, theta0, tol, max_iter); });
    return std::tuple(run.theta, Count{run.iterations}, run.converged);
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

}  // namespace

void bind_estimators(py::module_& module) {
  py::class_<Windows>(module, "Windows")
      .def(py::init<py::function, Index, Index, Index>(), "convert"_a, "rows"_a, "cols"_a,
           "length"_a);
  module.def("are_labels", are_labels);
  bind_estimator_options(module);
  bind_result(module);
  bind_estimator(module);
  bind_batch_solvers(module);
}

}  // namespace sacpp::bindings
