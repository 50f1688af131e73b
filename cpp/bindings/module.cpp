#include <pybind11/stl/filesystem.h>

#include "common.hpp"
#include "dispatch.hpp"
#include "sacpp/core/method.hpp"
#include "sacpp/core/projections.hpp"
#include "sacpp/core/schedules.hpp"
#include "sacpp/detail/stats/distributions.hpp"

namespace sacpp::bindings {
namespace {

void set_error(const char* name, const std::exception& error) {
  py::set_error(py::module_::import("sacpp._common.errors").attr(name), error.what());
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is pybind11's.
void translate(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const DivergenceError& error) {
    set_error("DivergenceError", error);
  } catch (const UnavailableError& error) {
    set_error("UnavailableError", error);
  } catch (const std::filesystem::filesystem_error& error) {
    py::set_error(PyExc_OSError, py::make_tuple(error.code().value(), error.code().message(),
                                                error.path1().string()));
  }
}

void bind_options(py::module_& module) {
  py::native_enum<Method>(module, "Method", "enum.Enum")
      .value("newton", Method::newton)
      .value("averaged", Method::averaged)
      .value("sgd", Method::sgd)
      .finalize();
  py::class_<PowerStep>(module, "PowerStep")
      .def(py::init<>())
      .def(py::init<double, double>(), "scale"_a, "exponent"_a)
      .def_property_readonly("scale", &PowerStep::scale)
      .def_property_readonly("exponent", &PowerStep::exponent)
      .def("__call__", &PowerStep::operator(), "t"_a);
  py::class_<PowerGrowth>(module, "PowerGrowth")
      .def(py::init<double, double>(), "scale"_a, "exponent"_a)
      .def_property_readonly("scale", &PowerGrowth::scale)
      .def_property_readonly("exponent", &PowerGrowth::exponent)
      .def("__call__", &PowerGrowth::operator(), "t"_a);
  py::class_<Unbounded>(module, "Unbounded").def(py::init<>());
  py::class_<Box>(module, "Box")
      .def(py::init<Vector, Vector>(), "low"_a, "high"_a)
      .def_property_readonly("low", &Box::low)
      .def_property_readonly("high", &Box::high);
  py::class_<Ball>(module, "Ball")
      .def(py::init<double>(), "radius"_a)
      .def_property_readonly("radius", &Ball::radius);
}

void bind_core(py::module_& module) {
  py::register_local_exception_translator(translate);
  watch_for_exit();
  load_kernels(module);
  module.attr("compiler") = SACPP_COMPILER;
  module.attr("eigen") =
      EIGEN_MAJOR_VERSION >= 5
          ? message(EIGEN_MAJOR_VERSION, '.', EIGEN_MINOR_VERSION)
          : message(EIGEN_WORLD_VERSION, '.', EIGEN_MAJOR_VERSION, '.', EIGEN_MINOR_VERSION);
  module.attr("format_version") = format_version;
  module.def("critical_value", critical_value, "confidence"_a, "dof"_a);
  module.def("replace_file", replace_file, "path"_a, "bytes"_a, py::call_guard<NoGil>());
  module.def(
      "read_header",
      [](const py::bytes& bytes) {
        const detail::Envelope envelope{std::string_view(bytes)};
        return std::pair(envelope.kind(), envelope.note());
      },
      "bytes"_a);
  bind_options(module);
}

}  // namespace
}  // namespace sacpp::bindings

// A class is bound before the functions whose signatures name it.
PYBIND11_MODULE(_core, module) {
  using namespace sacpp::bindings;
  bind_core(module);
  bind_bases(module);
  bind_callbacks(module);
  bind_theory(module);
  bind_estimators(module);
  bind_roots(module);
}
