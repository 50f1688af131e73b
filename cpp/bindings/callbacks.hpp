#pragma once

#include <memory>
#include <utility>

#include "common.hpp"
#include "sacpp/roots/problem.hpp"

namespace sacpp::bindings {

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;

/// A Python object that may be let go of without the GIL.
class Held {
 public:
  explicit Held(py::object object = py::none())
      : object_(new py::object(std::move(object)), [](py::object* held) {
          const Gil gil;
          delete held;
        }) {}

  py::object& operator*() const { return *object_; }
  py::object* operator->() const { return object_.get(); }

 private:
  std::shared_ptr<py::object> object_;
};

/// The adapters in Python explain a wrong shape to the user; this only keeps memory safe.
inline Eigen::Map<const RowMatrix> rows_of(const Doubles& array, Index rows, Index cols) {
  require(array.size() == rows * cols, "a callback returned ", array.size(), " numbers, not ",
          rows * cols);
  return {array.data(), rows, cols};
}

/// A view of `x`, whose last columns are so many control variates.
inline Draws draws_of(const Doubles& x, Index controls) {
  require(x.ndim() == 2 && controls >= 0 && controls <= x.shape(1),
          "the draws must be a matrix that holds their control variates");
  Draws draws;
  draws.data = x.data();
  draws.rows = x.shape(0);
  draws.cols = x.shape(1);
  draws.controls = controls;
  return draws;
}

/// Carries an exception out of a compiled function. It cannot pass through C, so Python reports it
/// by `fail` while the function is still running, on the same thread.
class CompiledCalls {
 public:
  /// Lives while the functions of a block are called.
  class Scope {
   public:
    explicit Scope(CompiledCalls& calls) : calls_(calls) { calls.running_ = true; }
    ~Scope() { calls_.running_ = false; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    CompiledCalls& calls_;
  };

  /// False if no compiled function is running, so that the error is not theirs.
  bool fail(py::object error) {
    if (running_ && !failed_) *error_ = std::move(error);
    failed_ = failed_ || running_;
    return running_;
  }

  /// Call after each function, with its status. `what` names it.
  void check(const char* what, int status = 1) const {
    if (failed_ || status == 0) raise(what);
  }

 private:
  [[noreturn]] void raise(const char* what) const;

  bool running_ = false;
  bool failed_ = false;
  Held error_;
};

/// The field and the source of draws of one call, from the adapters in `_simulation/callbacks.py`.
struct Callbacks {
  std::shared_ptr<const Field> field;
  std::shared_ptr<const Field> inner;  ///< What a two-level field refers to.
  std::shared_ptr<Simulator> simulator;
  std::shared_ptr<Transition> transition;
  std::shared_ptr<CompiledCalls> compiled = std::make_shared<CompiledCalls>();
  bool omit_failed = false;

  RootProblem problem(Progress progress = {}) const {
    return {*field, simulator.get(), transition.get(), std::move(progress), omit_failed};
  }
};

}  // namespace sacpp::bindings
