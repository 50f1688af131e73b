#pragma once

#include <pybind11/eigen.h>
#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "gil.hpp"
#include "sacpp/core/checkpoint.hpp"
#include "sacpp/core/interrupt.hpp"

namespace sacpp::bindings {

using namespace py::literals;
using namespace detail;

// Each binding file's part of the module.
void bind_bases(py::module_& module);
void bind_callbacks(py::module_& module);
void bind_theory(py::module_& module);
void bind_estimators(py::module_& module);
void bind_roots(py::module_& module);

/// Raises what a Python signal handler raises. Takes the GIL at most twenty times a second.
inline void check_signals() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next;
  if (Clock::now() < next) return;
  const Gil gil;
  next = Clock::now() + std::chrono::milliseconds(50);
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

/// Runs `work` with the GIL released and Ctrl-C let through.
template <class Work>
auto without_gil(const Work& work) {
  const NoGil released;
  const InterruptScope interruptible(check_signals);
  return work();
}

/// A core object that Python threads take turns to use.
template <class T>
class Guarded {
 public:
  explicit Guarded(T object) : object_(std::move(object)) {}

  /// Calls `use(object)` holding the GIL: for quick work.
  template <class Use>
  auto peek(const Use& use) {
    const Turn turn(*this);
    return use(object_);
  }

  /// Calls `use(object)` without the GIL: for work on blocks.
  template <class Use>
  auto work(const Use& use) {
    return peek([&](T& object) { return without_gil([&] { return use(object); }); });
  }

 private:
  class Turn {
   public:
    explicit Turn(Guarded& guarded) : guarded_(guarded) {
      require<std::runtime_error>(guarded.user_ != std::this_thread::get_id(),
                                  "this object is running: its own callback cannot use it");
      if (!guarded.mutex_.try_lock()) {
        require<std::runtime_error>(!python_is_exiting(),
                                    "Python is exiting, and a daemon thread has this object");
        const NoGil released;
        guarded.mutex_.lock();
      }
      guarded.user_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    }
    ~Turn() {
      guarded_.user_.store({}, std::memory_order_relaxed);
      guarded_.mutex_.unlock();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    Guarded& guarded_;
  };

  T object_;
  std::mutex mutex_;
  std::atomic<std::thread::id> user_{};
};

/// Binds `Guarded<T>` under the name `T::kind`, with checkpoints. Its pickle is a checkpoint opened
/// by `sacpp._storage.checkpoint.restore`, so it names no instruction-set build.
template <class T>
py::class_<Guarded<T>> bind_state(py::module_& module) {
  const auto dump = [](Guarded<T>& self, const std::string& note) {
    return py::bytes(self.work([&](const T& object) { return to_bytes(object, note); }));
  };
  return py::class_<Guarded<T>>(module, T::kind)
      .def("to_bytes", dump, "note"_a = "")
      .def_static(
          "from_bytes",
          [](const py::bytes& bytes) {
            return std::make_unique<Guarded<T>>(from_bytes<T>(std::string_view(bytes)));
          },
          "bytes"_a)
      .def("__reduce__", [dump](Guarded<T>& self) -> py::tuple {
        return py::make_tuple(py::module_::import("sacpp._storage.checkpoint").attr("restore"),
                              py::make_tuple(dump(self, "")));
      });
}

}  // namespace sacpp::bindings
