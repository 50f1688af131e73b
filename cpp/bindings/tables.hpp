#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <tuple>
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

/// The same for an array that the Python layer has prepared.
inline Panel prepared_panel(const py::handle& array) {
  const std::optional<Panel> panel = panel_of(array);
  if (!panel) throw py::type_error("expected a plain numeric array of one or two axes");
  return *panel;
}

/// Rows that Python must convert, which it does for one window of them at a time:
/// `convert(first, last)` returns a plain array. Read them without the GIL.
class Windows : public RowReader {
 public:
  Windows(py::function convert, Index rows, Index cols, Index length)
      : convert_(std::move(convert)), rows_(rows), cols_(cols), length_(length) {}

  Panel panel() const { return {*this, rows_, cols_}; }

  void read(Index first, Eigen::Ref<Matrix> out) const override {
    for (Index done = 0; done < out.rows();) {
      const Index offset = (first + done) % length_;
      const Index count = std::min(out.rows() - done, length_ - offset);
      window_from(first + done - offset).read(offset, out.middleRows(done, count));
      done += count;
    }
  }

 private:
  struct Window {
    Index first = -1;
    py::object array;
    std::optional<Panel> panel;
  };

  const Panel& window_from(Index first) const {
    Window& window = own_window();
    if (window.first == first) return *window.panel;
    const Gil gil;
    window = {};
    const Index count = std::min(length_, rows_ - first);
    window.array = call(convert_, first, first + count);
    window.panel = prepared_panel(window.array);
    require(window.panel->rows() == count && window.panel->cols() == cols_,
            "X changed its shape while it was being read");
    window.first = first;
    return *window.panel;
  }

  Window& own_window() const {
    const std::scoped_lock lock(mutex_);
    return windows_[std::this_thread::get_id()];
  }

  py::function convert_;
  Index rows_;
  Index cols_;
  Index length_;
  mutable std::mutex mutex_;
  mutable std::map<std::thread::id, Window> windows_;
};

/// A SciPy matrix of compressed rows.
struct Compressed {
  std::array<py::array, 3> arrays;  ///< indptr, indices and data.
  SparseMatrix matrix;

  Compressed(const py::array& starts, const py::array& columns, const py::array& values, Index cols)
      : arrays{starts, columns, values},
        matrix(prepared_panel(starts), prepared_panel(columns), prepared_panel(values), cols) {}
};

/// A table, and the Python objects that it views.
class Chunk {
 public:
  using Column = std::optional<py::array>;
  /// The members of a `FactorColumn`.
  using Levels = std::tuple<Index, py::array, std::vector<std::string>, std::vector<double>, bool,
                            std::string>;

  /// The panels of X are prepared arrays, `Windows` or `Compressed`. `epsilons` has the machine
  /// epsilon of the type that Python converted each of their columns from.
  Chunk(std::vector<py::object> x, std::optional<Vector> epsilons, std::vector<Levels> factors,
        const Column& y, const Column& weights, const Column& offset, const Column& clusters)
      : kept_(std::move(x)), epsilons_(std::move(epsilons)) {
    for (const py::object& panel : kept_) {
      table_.x.push_back(py::isinstance<py::array>(panel) ? prepared_panel(panel)
                         : py::isinstance<Windows>(panel)
                             ? panel.cast<const Windows&>().panel()
                             : panel.cast<const Compressed&>().matrix.panel());
    }
    for (auto& [position, codes, levels, ranks, ordered, type] : factors) {
      table_.factors.push_back(
          {position, *keep(codes), std::move(levels), std::move(ranks), ordered, std::move(type)});
    }
    table_.y = keep(y);
    table_.weights = keep(weights);
    table_.offset = keep(offset);
    table_.clusters = keep(clusters);
    if (!epsilons_) return;
    require(epsilons_->size() == table_.numeric_columns(),
            "X changed its shape while it was being read");
    const double* next = epsilons_->data();
    for (Panel& panel : table_.x) next += panel.converted_from(next).cols();
  }

  const Table& table() const { return table_; }

 private:
  std::optional<Panel> keep(const Column& column) {
    if (!column) return std::nullopt;
    return prepared_panel(kept_.emplace_back(*column));
  }

  std::vector<py::object> kept_;
  std::optional<Vector> epsilons_;
  Table table_;
};

}  // namespace sacpp::bindings
