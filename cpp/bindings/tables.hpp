#pragma once

#include <optional>
#include <vector>

#include "common.hpp"
#include "sacpp/data/table.hpp"

namespace sacpp::bindings {

/// A view of a plain NumPy array of one or two axes, if the core reads its dtype. Subclasses are
/// not plain: a masked array means more than its buffer says.
inline std::optional<Panel> panel_of(const py::handle& object) {
  if (Py_TYPE(object.ptr()) != py::detail::npy_api::get().PyArray_Type_) return std::nullopt;
  const auto array = py::reinterpret_borrow<py::array>(object);
  const py::dtype dtype = array.dtype();
  if (array.ndim() < 1 || array.ndim() > 2 || dtype.byteorder() == '>') return std::nullopt;
  const bool flat = array.ndim() == 1;
  std::optional<Panel> panel;
  const auto is = [&](char kind, auto value) {
    if (dtype.kind() != kind || dtype.itemsize() != sizeof value) return false;
    panel.emplace(static_cast<const decltype(value)*>(array.data()), array.shape(0),
                  flat ? 1 : array.shape(1), array.strides(0), flat ? 0 : array.strides(1));
    return true;
  };
  const bool known = is('f', double{}) || is('f', float{}) || is('i', std::int64_t{}) ||
                     is('i', std::int32_t{}) || is('i', std::int16_t{}) || is('i', std::int8_t{}) ||
                     is('u', std::uint64_t{}) || is('u', std::uint32_t{}) ||
                     is('u', std::uint16_t{}) || is('u', std::uint8_t{}) || is('b', std::uint8_t{});
  return known ? panel : std::nullopt;
}

/// Views of arrays that the Python layer has prepared; they must outlive the table.
inline Table table_of(const std::vector<py::array>& x, const std::optional<py::array>& y = {},
                      const std::optional<py::array>& weights = {}) {
  const auto view = [](const py::array& array) {
    const std::optional<Panel> panel = panel_of(array);
    if (!panel) throw py::type_error("expected a plain numeric array of one or two axes");
    return *panel;
  };
  Table table;
  for (const py::array& array : x) table.x.push_back(view(array));
  if (y) table.y = view(*y);
  if (weights) table.weights = view(*weights);
  return table;
}

}  // namespace sacpp::bindings
