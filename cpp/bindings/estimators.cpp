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
      PoissonRegression(),
      GammaRegression(),
      TweedieRegression(),
  };
  return all;
}

const detail::Model& model_named(const std::string& kind) {
  for (const AnyEstimator& blank : blank_estimators()) {
    if (kind == blank.model().kind()) return blank.model();
  }
  throw InputError("there is no estimator called " + kind);
}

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
      .def_readwrite("reservoir_size", &Options::reservoir_size)
      .def_readwrite("power", &Options::power)
      .def_readwrite("classes", &Options::classes);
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
      .def_readonly("unmixed", &Result::unmixed)
      .def_readonly("unchecked", &Result::unchecked)
      .def_readonly("converged", &Result::converged)
      .def_readonly("deviance", &Result::deviance)
      .def_readonly("clusters", &Result::clusters)
      .def_readonly("grouped", &Result::grouped)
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

/// One that takes a chunk.
auto taker(AnyEstimator& (AnyEstimator::*member)(const Table&)) {
  return [member](Estimator& self, const Chunk& chunk) {
    self.work([&](AnyEstimator& core) { (core.*member)(chunk.table()); });
  };
}

/// A function of an estimator.
template <class Value, class... Arguments>
auto reader(Value (*function)(const AnyEstimator&, Arguments...)) {
  return [function](Estimator& self, Arguments... arguments) {
    return self.work([&](const AnyEstimator& core) { return function(core, arguments...); });
  };
}

template <class Object>
py::bytes sealed(const Object& object, const std::string& note) {
  return without_gil(
      [&] { return detail::seal(object.model().kind(), note, detail::Archive::save(object)); });
}

void bind_chunks(py::module_& module) {
  py::class_<Windows>(module, "Windows")
      .def(py::init<py::function, Index, Index, Index>(), "convert"_a, "rows"_a, "cols"_a,
           "length"_a);
  py::class_<Compressed>(module, "Compressed")
      .def(py::init<const py::array&, const py::array&, const py::array&, Index>());
  using Column = const Chunk::Column&;
  py::class_<Chunk>(module, "Chunk")
      .def(py::init<std::vector<py::object>, std::optional<Vector>, std::vector<Chunk::Levels>,
                    Column, Column, Column, Column>(),
           "x"_a, "epsilons"_a, "factors"_a, "y"_a = py::none(), "weights"_a = py::none(),
           "offset"_a = py::none(), "clusters"_a = py::none())
      .def("__len__", [](const Chunk& chunk) { return chunk.table().rows(); });
  module.def("cluster_ids", [](const std::vector<std::string>& names) {
    Vector ids(names.size());
    for (Index k = 0; k < ids.size(); ++k) ids[k] = cluster_id(names[k]);
    return ids;
  });
  // Only the thread that has a pass uses it.
  py::class_<Pass>(module, "Pass")
      .def(py::init([](const py::bytes& bytes) {
        const detail::Envelope envelope{std::string_view(bytes)};
        auto pass = std::make_unique<Pass>(model_named(envelope.kind()));
        detail::Value state = envelope.state();
        detail::Archive::load(state, *pass);
        return pass;
      }))
      .def("to_bytes", [](const Pass& pass) { return sealed(pass, ""); })
      .def("add",
           [](Pass& pass, const Chunk& chunk) { without_gil([&] { pass.add(chunk.table()); }); })
      .def("merge", &Pass::merge)
      .def_property_readonly("number", &Pass::number);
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
             return self.peek([&](const AnyEstimator& core) { return sealed(core, note); });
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
      .def("fit", taker(&AnyEstimator::fit))
      .def("partial_fit", taker(&AnyEstimator::partial_fit))
      .def("first_pass", taker(&AnyEstimator::first_pass))
      .def("finish_fit",
           [](Estimator& self, const py::function& read) {
             // Python gets a pass of its own, since a traceback may keep it.
             const auto lend = [&](Pass& pass) {
               const Gil gil;
               pass = std::move(call(read, std::move(pass)).cast<Pass&>());
             };
             self.work([&](AnyEstimator& core) { core.finish_fit(lend); });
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
           [](Estimator& self, const Chunk& chunk, bool linear) {
             return reader(linear ? linear_predictors : fitted_values)(self, chunk.table());
           })
      .def("predict_conf_int",
           [](Estimator& self, const Chunk& chunk, double confidence) {
             return reader(predict_conf_int)(self, chunk.table(), confidence);
           })
      .def("p_values", reader(p_values))
      .def("covariance", reader(estimate_covariance))
      .def("wald_test",
           [](Estimator& self, const Matrix& contrasts) {
             const WaldTest test = reader(wald_test)(self, contrasts);
             return std::tuple(test.statistic, test.df, test.p_value);
           })
      .def("terms",
           [](Estimator& self) {
             std::vector<std::pair<Index, std::optional<std::string>>> all;
             for (const Regressor& term : reader(regressors)(self))
               all.emplace_back(term.column, term.level);
             return all;
           })
      .def("set_options",
           [](Estimator& self, const Options& options) {
             self.peek([&](AnyEstimator& core) { core.set_options(options); });
           })
      .def_property_readonly("options", getter(&AnyEstimator::options))
      .def_property_readonly("names", getter(&AnyEstimator::names))
      .def_property_readonly("n_features", getter(&AnyEstimator::n_features))
      .def_property_readonly("n_samples_seen", getter(&AnyEstimator::n_samples_seen))
      .def_property_readonly("factors",
                             [](Estimator& self) {
                               return self.peek([](const AnyEstimator& core) {
                                 return core.format().coding()
                                            ? core.format().coding()->factor_positions()
                                            : Indices();
                               });
                             })
      .def_property_readonly("n_passes", getter(&AnyEstimator::n_passes))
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
  module.def("weiszfeld", [](const Chunk& chunk, const Vector& theta0, double tol, int max_iter) {
    const WeiszfeldRun run =
        without_gil([&] { return weiszfeld(chunk.table(), theta0, tol, max_iter); });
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
  bind_chunks(module);
  module.attr("max_classes") = max_classes;
  module.def("are_labels", are_labels);
  bind_estimator_options(module);
  bind_result(module);
  bind_estimator(module);
  bind_batch_solvers(module);
}

}  // namespace sacpp::bindings
