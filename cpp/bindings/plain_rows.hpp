#pragma once

// Rows that reach an estimator with no conversion in Python.

#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sacpp/estimators/estimator.hpp"
#include "tables.hpp"

namespace sacpp::bindings {

struct Estimator : Guarded<AnyEstimator> {
  explicit Estimator(AnyEstimator core)
      : Guarded(std::move(core)),
        takes_y(
            peek([](const AnyEstimator& own) { return bool(own.model().loss(own.options())); })) {}

  const bool takes_y;
};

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

/// The machine epsilon of a number's type, or 0 if that is no coarser than a double.
inline double narrow_epsilon(const py::handle& number) {
  constexpr double half_epsilon = 0x1p-10;
  if (PyFloat_Check(number.ptr())) return 0;
  const std::string_view type = Py_TYPE(number.ptr())->tp_name;
  if (type == "numpy.float32") return std::numeric_limits<float>::epsilon();
  return type == "numpy.float16" ? half_epsilon : 0;
}

/// Reads a list of numbers, or one number, into `row`. False for anything else. `epsilons` stays
/// empty unless some are of a narrow type.
inline bool read_row(const py::handle& x, Vector& row, Vector& epsilons) {
  const bool listed = PyList_Check(x.ptr());
  row.resize(listed ? PyList_GET_SIZE(x.ptr()) : 1);
  for (Index j = 0; j < row.size(); ++j) {
    const py::handle item = listed ? py::handle(PyList_GetItem(x.ptr(), j)) : x;
    if (const double narrow = narrow_epsilon(item); narrow > 0) {
      if (epsilons.size() == 0) epsilons.setZero(row.size());
      epsilons[j] = narrow;
    }
    const std::optional<double> number = number_of(item);
    if (!number) return false;
    row[j] = *number;
  }
  return true;
}

/// Takes a chunk that is already plain arrays. False if it needs the Python layer's conversion.
inline bool take_chunk(Estimator& self, const py::handle& x, const py::handle& y,
                       const py::handle& weights) {
  const bool has_y = self.takes_y;
  const std::optional<Panel> panel = panel_of(x);
  if (!panel) return false;
  const Table table{{*panel}, has_y ? panel_of(y) : std::nullopt, panel_of(weights)};
  const auto is_flat = [](const py::handle& array) {
    return py::reinterpret_borrow<py::array>(array).ndim() == 1;
  };
  if (has_y && (is_flat(x) || !table.y || !is_flat(y))) return false;
  if (!weights.is_none() && !(table.weights && is_flat(weights))) return false;
  const auto take = [&](AnyEstimator& model) { model.partial_fit(table); };
  if (table.rows() * table.features() < 4096) {
    self.peek(take);
  } else {
    self.work(take);
  }
  return true;
}

/// The same for one row.
inline bool take_row(Estimator& self, const py::handle& x, const py::handle& y) {
  const bool has_y = self.takes_y;
  const std::optional<double> response = has_y ? number_of(y) : std::nullopt;
  if (has_y && !response) return false;
  const auto take = [&](const Panel& row) {
    self.peek([&](AnyEstimator& model) { model.update_from(row, response); });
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
  Vector epsilons;
  return read_row(x, row, epsilons) && take(Panel(row.transpose()).converted_from(epsilons.data()));
}

/// `take_row` as a plain CPython method, since pybind11's dispatch takes longer than a row does.
inline PyObject* take_row_method(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  try {
    auto* state = reinterpret_cast<py::detail::instance*>(self)
                      ->get_value_and_holder()
                      .value_ptr<Estimator>();
    if (state == nullptr || count != 2) throw py::type_error("take_row takes a state, x and y");
    return py::bool_(take_row(*state, arguments[0], arguments[1])).release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (...) {
    py::detail::try_translate_exceptions();
  }
  return nullptr;
}

}  // namespace sacpp::bindings
