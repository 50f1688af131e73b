#include "callbacks.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "built_in_fields.hpp"

namespace sacpp::bindings {

/// Ctrl-C and `sys.exit` go on as they are. Any other exception is the cause of a `RuntimeError`.
void CompiledCalls::raise(const char* what) const {
  require<std::runtime_error>(failed_, "the compiled ", what, " returned 0, which means failure");
  const Gil gil;
  const std::string text =
      message("the compiled ", what, " raised ", std::string(py::repr(*error_)));
  PyErr_SetObject(py::type::handle_of(*error_).ptr(), error_->ptr());
  if (PyErr_ExceptionMatches(PyExc_Exception) != 0) {
    py::raise_from(PyExc_RuntimeError, text.c_str());
  }
  throw py::error_already_set();
}

namespace {

Doubles copy_of(const RowMatrix& rows) { return Doubles({rows.rows(), rows.cols()}, rows.data()); }

/// The state of a NumPy SFC64 generator.
py::array_t<std::uint64_t> generator_state(std::uint64_t seed) {
  Random random(seed);
  const std::array<std::uint64_t, 4> words{random(), random(), random(), 1};
  return py::array_t<std::uint64_t>(words.size(), words.data());
}

/// The memory of a callback's argument. It is used again unless the callback has kept it, since
/// fresh memory of this size must be paged in, which takes longer than a field in NumPy does.
class Argument {
 public:
  Doubles next(Index rows, Index cols) {
    if (memory_->ref_count() > 1 || capacity_ < rows * cols) {
      capacity_ = rows * cols;
      *memory_ = Doubles(capacity_);
    }
    return Doubles({rows, cols}, py::reinterpret_borrow<Doubles>(*memory_).data(), *memory_);
  }

 private:
  Held memory_;
  Index capacity_ = -1;
};

/// Gives the function arrays of its own, which it may keep or change.
class PythonField final : public Field {
 public:
  explicit PythonField(py::object function) : function_(std::move(function)) {}

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    const Gil gil;
    const bool one_theta = shape.w == 0;
    Doubles theta = theta_.next(one_theta ? 1 : h.rows(), shape.theta);
    Doubles x = x_.next(h.rows(), shape.x);
    Doubles w = w_.next(h.rows(), shape.w);
    double* next_theta = theta.mutable_data();
    double* next_x = x.mutable_data();
    double* next_w = w.mutable_data();
    if (one_theta) std::copy_n(runs[0].theta, shape.theta, next_theta);
    for (const Run& run : runs) {
      if (!one_theta) next_theta = detail::repeat_row(run.theta, shape.theta, run.rows, next_theta);
      next_w = detail::repeat_row(run.w, shape.w, run.rows, next_w);
      if (shape.controls == 0) next_x = std::copy_n(run.x, run.rows * shape.x, next_x);
      for (Index i = 0; shape.controls > 0 && i < run.rows; ++i) {
        next_x = std::copy_n(run.x + i * shape.stride(), shape.x, next_x);
      }
    }
    const Doubles found = call(*function_, theta, x, w);
    const double* values = rows_of(found, h.rows(), shape.theta).data();
    if (shape.theta == 1) {
      std::copy_n(values, h.rows(), h.data());
    } else {
      detail::transpose(values, shape.theta, h);
    }
  }

 private:
  Held function_;
  mutable Argument theta_, x_, w_;  ///< Guarded by the GIL.
};

/// Fills the outputs of a compiled function before its call: a NaN that no arithmetic makes.
class Unwritten {
 public:
  static void fill(double* values, Index count) {
    for (Index i = 0; i < count; ++i) std::memcpy(values + i, &bits, sizeof bits);
  }

  static void refuse(const double* values, Index count, const char* what, const char* output) {
    for (Index i = 0; i < count; ++i) {
      std::uint64_t found = 0;
      std::memcpy(&found, values + i, sizeof found);
      require<std::runtime_error>(found != bits, "the compiled ", what, " did not write ", output,
                                  "[", i, "]");
    }
  }

 private:
  static constexpr std::uint64_t bits = 0x7ffc'5ac9'9b1a'4c01;
};

template <class Function>
Function* function_at(std::uintptr_t address) {
  return reinterpret_cast<Function*>(address);  // NOLINT(performance-no-int-to-ptr): from ctypes.
}

/// A C function of one draw: double f(theta, x[, w]), or int f(theta*, x*[, w*], h*).
class CompiledField final : public Field {
 public:
  CompiledField(std::shared_ptr<CompiledCalls> calls, std::uintptr_t address, bool scalars,
                bool takes_w)
      : calls_(std::move(calls)), address_(address), scalars_(scalars), takes_w_(takes_w) {}

  bool is_pointwise() const override { return true; }

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    const CompiledCalls::Scope scope(*calls_);
    scalars_ ? of_scalars(shape, runs, h.data()) : of_pointers(shape, runs, h);
  }

 private:
  void of_scalars(const Shape& shape, const Runs& runs, double* h) const {
    require(
        shape.theta == 1 && shape.x <= 1 && (!takes_w_ || shape.w == 1),
        "a compiled field of doubles needs a scalar theta, x and w: for vectors, take pointers");
    for (const Run& run : runs) {
      for (Index i = 0; i < run.rows; ++i) {
        const double x = shape.x > 0 ? run.x[i * shape.stride()] : 0;
        *h++ = takes_w_
                   ? function_at<double(double, double, double)>(address_)(*run.theta, x, *run.w)
                   : function_at<double(double, double)>(address_)(*run.theta, x);
        calls_->check("field");
      }
    }
  }

  EIGEN_DONT_INLINE void of_pointers(const Shape& shape, const Runs& runs,
                                     Eigen::Ref<Matrix>& h) const {
    using In = const double*;
    std::vector<double> out(shape.theta);
    Index row = 0;
    for (const Run& run : runs) {
      for (Index i = 0; i < run.rows; ++i, ++row) {
        const double* x = run.x + i * shape.stride();
        Unwritten::fill(out.data(), shape.theta);
        calls_->check("field", takes_w_ ? function_at<int(In, In, In, double*)>(address_)(
                                              run.theta, x, run.w, out.data())
                                        : function_at<int(In, In, double*)>(address_)(run.theta, x,
                                                                                      out.data()));
        Unwritten::refuse(out.data(), shape.theta, "field", "h");
        for (Index j = 0; j < shape.theta; ++j) h(row, j) = out[j];
      }
    }
  }

  std::shared_ptr<CompiledCalls> calls_;
  std::uintptr_t address_;
  bool scalars_;
  bool takes_w_;
};

/// A C function of a block: int f(seed, n[, w*], x*).
class CompiledSimulator final : public Simulator {
 public:
  CompiledSimulator(std::shared_ptr<CompiledCalls> calls, std::uintptr_t address, Index width,
                    bool takes_w)
      : calls_(std::move(calls)), address_(address), x_(0, width), takes_w_(takes_w) {}

  Draws draw(Request&& request) override {
    const CompiledCalls::Scope scope(*calls_);
    x_.resize(request.rows, x_.cols());
    Unwritten::fill(x_.data(), x_.size());
    const int status =
        takes_w_ ? function_at<int(std::uint64_t, std::int64_t, const double*, double*)>(address_)(
                       request.seed, request.rows, request.w.data(), x_.data())
                 : function_at<int(std::uint64_t, std::int64_t, double*)>(address_)(
                       request.seed, request.rows, x_.data());
    calls_->check("sampler", status);
    Unwritten::refuse(x_.data(), x_.size(), "sampler", "x");
    return Draws(x_);
  }

 private:
  std::shared_ptr<CompiledCalls> calls_;
  std::uintptr_t address_;
  RowMatrix x_;
  bool takes_w_;
};

class PythonSimulator final : public Simulator {
 public:
  PythonSimulator(py::object draw, py::object announce, Index lookahead)
      : draw_(std::move(draw)), announce_(std::move(announce)), lookahead_(lookahead) {}

  Draws draw(Request&& request) override {
    const Gil gil;
    *last_ = py::none();  // Frees the last block, whose memory the next one can use.
    const py::tuple found = call(*draw_, generator_state(request.seed), std::move(request.w),
                                 std::move(request.uniforms));
    const auto x = found[0].cast<Doubles>();
    *last_ = x;
    return draws_of(x, found[1].cast<Index>());
  }

  Index lookahead() const override { return lookahead_; }

  void announce(const Request& request) override {
    const Gil gil;
    call(*announce_, generator_state(request.seed), copy_of(request.w), copy_of(request.uniforms));
  }

 private:
  Held draw_;
  Held announce_;
  Held last_;
  Index lookahead_;
};

class PythonTransition final : public Transition {
 public:
  explicit PythonTransition(py::object function) : function_(std::move(function)) {}

  void advance(std::uint64_t seed, const RowMatrix& theta, const RowMatrix& w,
               RowMatrix& x) override {
    const Gil gil;
    const Doubles next =
        call(*function_, generator_state(seed), copy_of(theta), copy_of(x), copy_of(w));
    std::copy_n(rows_of(next, x.rows(), x.cols()).data(), x.size(), x.data());
  }

 private:
  Held function_;
};

Callbacks with_field(std::shared_ptr<const Field> field) {
  Callbacks callbacks;
  callbacks.field = std::move(field);
  return callbacks;
}

template <auto Make, class... Arguments>
Callbacks built_in(Arguments... arguments) {
  return with_field(Make(arguments...));
}

Callbacks python_field(py::object function) {
  return with_field(std::make_shared<PythonField>(std::move(function)));
}

Callbacks compiled_field(std::uintptr_t address, bool scalars, bool takes_w) {
  Callbacks callbacks;
  callbacks.field = std::make_shared<CompiledField>(callbacks.compiled, address, scalars, takes_w);
  return callbacks;
}

/// A row of H for each row of x.
Matrix field_at(const Callbacks& self, const Doubles& thetas, const Doubles& draws) {
  const Draws theta = draws_of(thetas, 0);
  const Draws x = draws_of(draws, 0);
  const Shape shape{self.field->size(x.cols), x.cols, 0, 0};
  require(theta.cols == shape.theta && (theta.rows == 1 || theta.rows == x.rows),
          "theta must have ", shape.theta, " entries, once or for each draw");
  Runs runs(x.rows);
  for (Index i = 0; i < x.rows; ++i) {
    runs[i] = {theta.data + i % theta.rows * theta.cols, nullptr, x.data + i * x.cols, 1};
  }
  Matrix h(x.rows, shape.theta);
  self.field->evaluate(shape, runs, h);
  return h;
}

}  // namespace

void bind_callbacks(py::module_& module) {
  py::class_<Callbacks>(module, "Callbacks")
      .def_static("mean", built_in<mean_field>)
      .def_static("quantile", built_in<quantile_field, double>, "level"_a)
      .def_static("quantiles", built_in<quantiles_field, const std::vector<double>&>, "levels"_a)
      .def_static("expected_shortfall", built_in<expected_shortfall_field, double>, "level"_a)
      .def_static("geometric_median", built_in<geometric_median_field>)
      .def_static("function", python_field, "function"_a)
      .def_static("compiled", compiled_field, "address"_a, "scalars"_a, "takes_w"_a)
      .def_readwrite("omit_failed", &Callbacks::omit_failed)
      .def("evaluate", field_at, "theta"_a, "x"_a)
      .def(
          "fail",
          [](Callbacks& self, py::object error) { return self.compiled->fail(std::move(error)); },
          "error"_a)
      .def(
          "use_two_levels",
          [](Callbacks& self, Index ratio) {
            self.inner = self.field;
            self.field = std::make_shared<TwoLevel>(*self.inner, ratio);
          },
          "ratio"_a)
      .def(
          "use_sampler",
          [](Callbacks& self, py::object draw, py::object announce, Index lookahead) {
            self.simulator =
                std::make_shared<PythonSimulator>(std::move(draw), std::move(announce), lookahead);
          },
          "draw"_a, "announce"_a, "lookahead"_a)
      .def(
          "use_compiled_sampler",
          [](Callbacks& self, std::uintptr_t address, Index width, bool takes_w) {
            self.simulator =
                std::make_shared<CompiledSimulator>(self.compiled, address, width, takes_w);
          },
          "address"_a, "width"_a, "takes_w"_a)
      .def(
          "use_transition",
          [](Callbacks& self, py::object function) {
            self.transition = std::make_shared<PythonTransition>(std::move(function));
          },
          "function"_a);
  py::class_<RootOptions>(module, "RootOptions")
      .def(py::init([](Vector theta0, Method method, std::optional<PowerStep> step,
                       PowerGrowth batch, Bounds bounds, double stabilize, Index noise,
                       RowMatrix x0, std::uint64_t seed) {
             RootOptions options{std::move(theta0), method, step,          batch, std::move(bounds),
                                 stabilize,         noise,  std::move(x0), seed};
             options.validate();
             return options;
           }),
           "theta0"_a, "method"_a, "step"_a, "batch"_a, "bounds"_a, "stabilize"_a, "noise"_a,
           "x0"_a, "seed"_a);
}

}  // namespace sacpp::bindings
