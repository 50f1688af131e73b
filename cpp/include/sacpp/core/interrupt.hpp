#pragma once

#include <utility>

namespace sacpp {

/// While it lives, long loops on this thread call `hook` between blocks. The hook stops the loop by
/// throwing, and the object at work can go on afterwards.
class InterruptScope {
 public:
  using Hook = void (*)();

  /// If the work is `pure`, it changes no object, so that even its linear algebra may be
  /// interrupted.
  explicit InterruptScope(Hook hook, bool pure = false)
      : outer_(std::exchange(current(), hook)), outer_pure_(std::exchange(is_pure(), pure)) {}
  ~InterruptScope() {
    current() = outer_;
    is_pure() = outer_pure_;
  }
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

  /// With the hook that there is.
  static InterruptScope pure() { return InterruptScope(current(), true); }

  static Hook& current() {
    thread_local Hook hook = nullptr;
    return hook;
  }
  static bool& is_pure() {
    thread_local bool pure = false;
    return pure;
  }

 private:
  Hook outer_;
  bool outer_pure_;
};

/// Call only where the object's state is whole.
inline void poll_interrupt() {
  if (const auto hook = InterruptScope::current()) hook();
}

/// Call anywhere.
inline void poll_if_pure() {
  if (InterruptScope::is_pure()) poll_interrupt();
}

}  // namespace sacpp
