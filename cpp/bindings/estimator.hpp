#pragma once

#include <optional>
#include <type_traits>
#include <vector>

#include "sacpp/estimators/estimator.hpp"
#include "tables.hpp"

namespace sacpp::bindings {

/// The value of a real number of Python's or NumPy's.
inline std::optional<double> number_of(const py::handle& object) {
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  using Types = std::pair<py::object, py::object>;
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<Types> types;
  const auto list_types = []() -> Types {
    const py::module_ numpy = py::module_::import("numpy");
    return {py::make_tuple(py::type::of(py::int_()), numpy.attr("integer"), numpy.attr("floating"),
                           numpy.attr("bool_")),
            numpy.attr("timedelta64")};  // NumPy counts it among the integers.
  };
  const auto& [numbers, duration] = types.call_once_and_store_result(list_types).get_stored();
  if (!py::isinstance(object, numbers) ||
      PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(duration.ptr())))
    return std::nullopt;
  return py::float_(py::reinterpret_borrow<py::object>(object));
}

/// Reads a list of numbers, or one number, into `row`. False for anything else.
inline bool read_row(const py::handle& x, Vector& row) {
  const bool listed = PyList_Check(x.ptr());
  row.resize(listed ? PyList_GET_SIZE(x.ptr()) : 1);
  for (Index j = 0; j < row.size(); ++j) {
    const std::optional<double> number =
        number_of(listed ? py::handle(PyList_GetItem(x.ptr(), j)) : x);
    if (!number) return false;
    row[j] = *number;
  }
  return true;
}

/// Takes a chunk that is already plain arrays. False if it needs the Python layer's conversion.
template <class Model>
bool take_chunk(Guarded<Estimator<Model>>& self, const py::handle& x, const py::handle& y,
                const py::handle& weights) {
  constexpr bool has_y = Model::response != Response::none;
  const std::optional<Panel> panel = panel_of(x);
  if (!panel) return false;
  const Table table{{*panel}, has_y ? panel_of(y) : std::nullopt, panel_of(weights)};
  const auto is_flat = [](const py::handle& array) {
    return py::reinterpret_borrow<py::array>(array).ndim() == 1;
  };
  if (has_y && (is_flat(x) || !table.y || !is_flat(y))) return false;
  if (!weights.is_none() && !(table.weights && is_flat(weights))) return false;
  const auto take = [&](Estimator<Model>& model) { model.partial_fit(table); };
  if (table.rows() * table.features() < 4096) {
    self.peek(take);
  } else {
    self.work(take);
  }
  return true;
}

/// The same for one row.
template <class Model>
bool take_row(Guarded<Estimator<Model>>& self, const py::handle& x, const py::handle& y) {
  constexpr bool has_y = Model::response != Response::none;
  const std::optional<double> response = has_y ? number_of(y) : std::nullopt;
  if (has_y && !response) return false;
  const auto take = [&](const Panel& row) {
    self.peek([&](Estimator<Model>& model) { model.update_from(row, response); });
    return true;
  };
  if (PyFloat_CheckExact(x.ptr())) {
    const double value = PyFloat_AS_DOUBLE(x.ptr());
    return take(Panel(&value, 1, 1, sizeof value, sizeof value));
  }
  if (const std::optional<Panel> column = panel_of(x)) {
    return py::reinterpret_borrow<py::array>(x).ndim() == 1 && take(column->transposed());
  }
  Vector row;
  return read_row(x, row) && take(row.transpose());
}

/// `take_row` as a plain CPython method, since pybind11's dispatch takes longer than a row does.
template <class Model>
PyObject* take_row_method(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  try {
    using Self = Guarded<Estimator<Model>>;
    auto* state =
        reinterpret_cast<py::detail::instance*>(self)->get_value_and_holder().value_ptr<Self>();
    if (state == nullptr || count != 2) throw py::type_error("take_row takes a state, x and y");
    return py::bool_(take_row(*state, arguments[0], arguments[1])).release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (...) {
    py::detail::try_translate_exceptions();
  }
  return nullptr;
}

template <class Model>
py::class_<Guarded<Estimator<Model>>> bind_estimator(py::module_& module) {
  using Core = Estimator<Model>;
  using Self = Guarded<Core>;
  using Column = std::optional<py::array>;
  const auto getter = [](auto member) {
    return [member](Self& self) { return self.peek([&](Core& core) { return (core.*member)(); }); };
  };
  static PyMethodDef row_method{
      "take_row",
      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(take_row_method<Model>)),
      METH_FASTCALL, "take_row(self, x: typing.Any, y: typing.Any) -> bool"};
  auto bound = bind_state<Core>(module);
  bound.attr("take_row") = py::reinterpret_steal<py::object>(
      PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(bound.ptr()), &row_method));
  return bound
      .def(py::init([](const Options& options, std::vector<std::string> names) {
             Core core(options);
             core.set_names(std::move(names));
             return std::make_unique<Self>(std::move(core));
           }),
           "options"_a, "names"_a)
      .def("take_chunk", take_chunk<Model>)
      .def("absorb",
           [](Self& self, const Panels& x, const Column& y, const Column& weights, bool exactly) {
             const Table table = table_of(x, y, weights);
             self.work([&](Core& core) { exactly ? core.fit(table) : core.partial_fit(table); });
           })
      .def("merge",
           [](Self& self, Self& other) {
             // One lock at a time, so that two threads merging each way cannot deadlock.
             const Core theirs = other.work([](const Core& core) { return core; });
             self.work([&](Core& core) { core.merge(theirs); });
           })
      .def("result",
           [](Self& self) { return self.work([](const Core& core) { return core.result(); }); })
      .def("conf_int",
           [](Self& self, double confidence) {
             return self.work([&](const Core& core) { return core.conf_int(confidence); });
           })
      .def("set_options",
           [](Self& self, const Options& options) {
             self.peek([&](Core& core) { core.set_options(options); });
           })
      .def_property_readonly("options", getter(&Core::options))
      .def_property_readonly("names", getter(&Core::names))
      .def_property_readonly("n_features", getter(&Core::n_features))
      .def_property_readonly("n_samples_seen", getter(&Core::n_samples_seen))
      .def_property_readonly("n_omitted", getter(&Core::n_omitted));
}

}  // namespace sacpp::bindings
