#pragma once

// Taking and releasing the GIL, and calling Python. Bindings use these, never pybind11's own.
//
// Once Python has begun to exit, a thread other than the exiting one that asks for the GIL is ended
// with pthread_exit. That unwinds its stack: it aborts the process at the first `noexcept`, and
// frees Python objects without the GIL. Such a thread is stopped for good before it unwinds, which
// is what Python itself does from 3.14.

#include <pybind11/pybind11.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

namespace sacpp::bindings {

namespace py = pybind11;

/// The thread that ran Python's exit handlers.
inline std::atomic<std::thread::id> exiting_thread{};

inline void watch_for_exit() {
  py::module_::import("atexit").attr("register")(
      py::cpp_function([] { exiting_thread = std::this_thread::get_id(); }));
}

inline bool python_is_exiting() { return Py_IsInitialized() == 0; }

[[noreturn]] inline void sleep_until_exit() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

inline void stop_if_left_behind() {
  if (python_is_exiting() && exiting_thread != std::this_thread::get_id()) sleep_until_exit();
}

/// Runs a function of Python's C interface that may ask for the GIL. Being C, it throws nothing
/// but the end of this thread.
template <class Function>
auto enter_python(const Function& function) {
  try {
    return function();
  } catch (...) {
    sleep_until_exit();
  }
}

/// Holds the GIL while it lives, on any thread.
class Gil {
 public:
  Gil() {
    stop_if_left_behind();
    enter_python([&] { held_.emplace(); });
  }
  ~Gil() { stop_if_left_behind(); }
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;

 private:
  std::optional<py::gil_scoped_acquire> held_;
};

/// Leaves the GIL to other threads while it lives.
class NoGil {
 public:
  NoGil() : state_(PyEval_SaveThread()) {}
  ~NoGil() {
    stop_if_left_behind();
    enter_python([&] { PyEval_RestoreThread(state_); });
  }
  NoGil(const NoGil&) = delete;
  NoGil& operator=(const NoGil&) = delete;

 private:
  PyThreadState* state_;
};

/// `function(arguments...)`, with the GIL held. Python code gives the GIL up as it runs.
template <class... Arguments>
py::object call(const py::object& function, Arguments&&... arguments) {
  const py::tuple packed = py::make_tuple(std::forward<Arguments>(arguments)...);
  PyObject* result =
      enter_python([&] { return PyObject_CallObject(function.ptr(), packed.ptr()); });
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

}  // namespace sacpp::bindings
