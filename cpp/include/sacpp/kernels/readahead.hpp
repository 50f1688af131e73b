#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "sacpp/core/types.hpp"

namespace sacpp::kernels {

/// Asks for the cache line at an address, which need not be readable. g++ deletes a call to such a
/// function unless it is inlined first.
EIGEN_ALWAYS_INLINE void prefetch([[maybe_unused]] std::uintptr_t address) {
#ifdef __GNUC__
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer past an array's end may not be formed.
  __builtin_prefetch(reinterpret_cast<const void*>(address));
#endif
}

/// Hides the wait for the next block behind the work on this one. A loop over blocks names the
/// memory that comes next; each kernel makes a Readahead and ticks it every few cycles. The pace
/// spreads the requests over as many ticks as the last block had, so that they never queue.
class Readahead {
 public:
  /// Forgets what was expected. Follow it with `expect`.
  static void next_block() {
    Plan& plan = this_thread();
    const std::uintptr_t pace = plan.bytes / std::max<std::uintptr_t>(plan.cursor.ticks, 1) + 1;
    plan.cursor = {0, 0, std::min<std::uintptr_t>(pace, 64), 0};
    plan.spans.clear();
    plan.taken = plan.bytes = 0;
  }

  static void expect(const void* start, Index bytes) {
    Plan& plan = this_thread();
    const auto first = reinterpret_cast<std::uintptr_t>(start);
    plan.spans.push_back({first, first + bytes});
    plan.bytes += bytes;
  }

  Readahead() : plan_(this_thread()), cursor_(plan_.cursor) {}
  ~Readahead() { plan_.cursor = cursor_; }
  Readahead(const Readahead&) = delete;
  Readahead& operator=(const Readahead&) = delete;

  EIGEN_ALWAYS_INLINE void tick() {
    ++cursor_.ticks;
    cursor_.at += cursor_.pace;
    if (cursor_.at >= cursor_.end) {
      if (plan_.taken == plan_.spans.size()) return;
      const Span& span = plan_.spans[plan_.taken++];
      cursor_.at = span.start;
      cursor_.end = span.end;
    }
    prefetch(cursor_.at);
  }

 private:
  struct Span {
    std::uintptr_t start;
    std::uintptr_t end;
  };

  struct Cursor {
    std::uintptr_t at;
    std::uintptr_t end;
    std::uintptr_t pace;  ///< Bytes a tick.
    std::uintptr_t ticks;
  };

  struct Plan {
    std::vector<Span> spans;
    std::size_t taken = 0;
    std::uintptr_t bytes = 0;
    Cursor cursor{};
  };

  static Plan& this_thread() {
    thread_local Plan plan;
    return plan;
  }

  Plan& plan_;
  Cursor cursor_;
};

}  // namespace sacpp::kernels
