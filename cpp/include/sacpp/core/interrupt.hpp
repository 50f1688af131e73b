#pragma once

#include <utility>

namespace sacpp {

/// While it lives, long loops on this thread call `hook` between blocks. The hook stops the loop by
/// throwing, and the object at work can go on afterwards.
class InterruptScope {
 public:
  using Hook = void (*)();

  explicit InterruptScope(Hook hook) : outer_(std::exchange(current(), hook)) {}
  ~InterruptScope() { current() = outer_; }
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

  static Hook& current() {
    thread_local Hook hook = nullptr;
    return hook;
  }

 private:
  Hook outer_;
};

/// Call only where the object's state is whole.
inline void poll_interrupt() {
  if (const auto hook = InterruptScope::current()) hook();
}

}  // namespace sacpp
