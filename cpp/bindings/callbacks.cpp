#include "callbacks.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "sacpp/fields/expected_shortfall.hpp"
#include "sacpp/fields/geometric_median.hpp"
#include "sacpp/fields/mean.hpp"
#include "sacpp/roots/repeat.hpp"

namespace sacpp::bindings {
namespace {

Doubles copy_of(const RowMatrix& rows) { return Doubles({rows.rows(), rows.cols()}, rows.data()); }

/// The state of a NumPy SFC64 generator.
py::array_t<std::uint64_t> generator_state(std::uint64_t seed) {
  Random random(seed);
  const std::array<std::uint64_t, 4> words{random(), random(), random(), 1};
  return py::array_t<std::uint64_t>(words.size(), words.data());
}

/// The memory of one argument of a callback. It serves again unless the callback kept its array:
/// fresh blocks of this size would each be paged in.
class Argument {
 public:
  Doubles lend(Index rows, Index cols) {
    if (room_ < rows * cols || memory_->ref_count() > 1) {
      room_ = rows * cols + rows * cols / 4;
      Doubles fresh(room_ + line);
      const auto address = reinterpret_cast<std::uintptr_t>(fresh.data());
      data_ = fresh.data() + line - address / sizeof(double) % line;
      *memory_ = std::move(fresh);
    }
    return Doubles({rows, cols}, data_, *memory_);
  }

 private:
  static constexpr Index line = 8;  ///< Doubles in a cache line, on which the array starts.

  Held memory_;
  const double* data_ = nullptr;
  Index room_ = -1;
};

/// Gives the function arrays of its own, which it may keep or change.
class PythonField final : public Field {
 public:
  explicit PythonField(py::object function) : function_(std::move(function)) {}

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    const Gil gil;
    const bool one_theta = shape.w == 0;
    Doubles theta = theta_.lend(one_theta ? 1 : h.rows(), shape.theta);
    Doubles x = x_.lend(h.rows(), shape.x);
    Doubles w = w_.lend(h.rows(), shape.w);
    double* next_theta = theta.mutable_data();
    double* next_x = x.mutable_data();
    double* next_w = w.mutable_data();
    if (one_theta) repeat(runs[0].theta, shape.theta, 1, next_theta);
    for (const Run& run : runs) {
      if (!one_theta) next_theta = repeat(run.theta, shape.theta, run.rows, next_theta);
      next_w = repeat(run.w, shape.w, run.rows, next_w);
      if (shape.controls == 0) next_x = std::copy_n(run.x, run.rows * shape.x, next_x);
      for (Index i = 0; shape.controls > 0 && i < run.rows; ++i) {
        next_x = std::copy_n(run.x + i * shape.stride(), shape.x, next_x);
      }
    }
    const Doubles found = call(*function_, theta, x, w);
    const auto values = rows_of(found, h.rows(), shape.theta);
    if (shape.theta == 1) {
      std::copy_n(values.data(), h.rows(), h.data());
    } else {
      h = values;
    }
  }

  Index values_per_call() const override { return std::numeric_limits<Index>::max(); }

 private:
  Held function_;
  mutable Argument theta_, x_, w_;  ///< Guarded by the GIL.
};

template <class Function>
Function* function_at(std::uintptr_t address) {
  return reinterpret_cast<Function*>(address);  // NOLINT(performance-no-int-to-ptr): from ctypes.
}

/// A C function of one draw: double f(theta, x[, w]), or int f(theta*, x*[, w*], h*).
class CompiledField final : public Field {
 public:
  CompiledField(std::uintptr_t address, bool scalars, bool takes_w)
      : address_(address), scalars_(scalars), takes_w_(takes_w) {}

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    check(shape);
    Vector out(scalars_ ? 0 : shape.theta);
    Index row = 0;
    for (const Run& run : runs) {
      for (Index i = 0; i < run.rows; ++i, ++row) {
        const double* x = run.x + i * shape.stride();
        if (scalars_) {
          h(row, 0) = of_scalars(*run.theta, shape.x > 0 ? *x : 0, run.w);
        } else {
          of_pointers(run, x, out.data());
          h.row(row) = out;
        }
      }
    }
  }

  double at(const Shape& shape, double theta, const double* x, const double* w) const override {
    check(shape);
    return scalars_ ? of_scalars(theta, shape.x > 0 ? *x : 0, w) : of_one_row(theta, x, w);
  }

 private:
  using In = const double*;

  void check(const Shape& shape) const {
    if (scalars_ && (shape.theta > 1 || shape.x > 1 || (takes_w_ && shape.w > 1))) {
      throw InputError(
          "a compiled field of doubles needs a scalar theta, x and w: for vectors, take pointers");
    }
  }

  double of_one_row(double theta, In x, In w) const {
    double h = 0;
    of_pointers({&theta, w}, x, &h);
    return h;
  }

  double of_scalars(double theta, double x, In w) const {
    return takes_w_ ? function_at<double(double, double, double)>(address_)(theta, x, *w)
                    : function_at<double(double, double)>(address_)(theta, x);
  }

  void of_pointers(const Run& run, In x, double* h) const {
    const int status = takes_w_
                           ? function_at<int(In, In, In, double*)>(address_)(run.theta, x, run.w, h)
                           : function_at<int(In, In, double*)>(address_)(run.theta, x, h);
    require<std::runtime_error>(status != 0, "the compiled field returned 0, which means failure");
  }

  std::uintptr_t address_;
  bool scalars_;
  bool takes_w_;
};

/// A C function of a block: int f(seed, n[, w*], x*).
class CompiledSimulator final : public Simulator {
 public:
  CompiledSimulator(std::uintptr_t address, Index width, bool takes_w)
      : address_(address), x_(0, width), takes_w_(takes_w) {}

  Draws draw(Request&& request) override {
    x_.setConstant(request.rows, x_.cols(), undefined);
    const int status =
        takes_w_ ? function_at<int(std::uint64_t, std::int64_t, const double*, double*)>(address_)(
                       request.seed, request.rows, request.w.data(), x_.data())
                 : function_at<int(std::uint64_t, std::int64_t, double*)>(address_)(
                       request.seed, request.rows, x_.data());
    require<std::runtime_error>(status != 0,
                                "the compiled sampler returned 0, which means failure");
    return Draws(x_);
  }

 private:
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
    x = rows_of(next, x.rows(), x.cols());
  }

 private:
  Held function_;
};

template <class Kind, class... Arguments>
Callbacks with_field(Arguments... arguments) {
  return {std::make_shared<Kind>(std::move(arguments)...), {}, {}, {}};
}

template <class Formula, class... Arguments>
Callbacks built_in(Arguments... arguments) {
  return with_field<BuiltIn<Formula>>(Formula(arguments...));
}

RowMatrix field_at(const Callbacks& self, const RowView& theta, const RowView& x) {
  const Shape shape{self.field->size(x.cols()), x.cols(), 0, 0};
  require(theta.cols() == shape.theta && (theta.rows() == 1 || theta.rows() == x.rows()),
          "theta must have ", shape.theta, " entries, once or for each draw");
  Runs runs(x.rows());
  for (Index i = 0; i < x.rows(); ++i)
    runs[i] = {theta.row(i % theta.rows()).data(), nullptr, x.row(i).data(), 1};
  Matrix h(x.rows(), shape.theta);
  self.field->evaluate(shape, runs, h);
  return h;
}

void bind_callbacks(py::module_& module) {
  py::class_<Callbacks>(module, "Callbacks")
      .def_static("mean", built_in<fields::Mean>)
      .def_static("quantile", built_in<fields::Quantile, double>, "level"_a)
      .def_static("expected_shortfall", built_in<fields::ExpectedShortfall, double>, "level"_a)
      .def_static("geometric_median", built_in<fields::GeometricMedian>)
      .def_static("function", with_field<PythonField, py::object>, "function"_a)
      .def_static("compiled", with_field<CompiledField, std::uintptr_t, bool, bool>, "address"_a,
                  "scalars"_a, "takes_w"_a)
      .def("evaluate", field_at, "theta"_a, "x"_a)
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
            self.simulator = std::make_shared<CompiledSimulator>(address, width, takes_w);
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

const Topic topic(Topic::parts, bind_callbacks);

}  // namespace
}  // namespace sacpp::bindings
