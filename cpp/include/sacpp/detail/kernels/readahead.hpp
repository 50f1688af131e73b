#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "sacpp/detail/kernels/table.hpp"

namespace sacpp::detail::kernels {

/// Hides the wait for the next block behind the work on this one. A loop over blocks names the
/// memory that comes next; each kernel makes a Readahead and ticks it as it goes. The requests are
/// spread evenly over as much work as the last block took, since processors drop those that queue.
class Readahead {
 public:
  /// Forgets what was expected. Follow it with `expect`.
  static void next_block() {
    Plan& plan = this_thread();
    const std::uintptr_t pace = plan.bytes / std::max<std::uintptr_t>(plan.cursor.beats, 1) + 1;
    plan.cursor = {0, 0, std::min<std::uintptr_t>(pace, 32), 0};
    plan.spans.clear();
    plan.taken = plan.bytes = 0;
  }

  /// Memory past what the second-level cache can spare is left out.
  static void expect(const void* start, Index bytes) {
    Plan& plan = this_thread();
    bytes = std::min(bytes, 320'000 - static_cast<Index>(plan.bytes));
    if (bytes <= 0) return;
    const auto first = reinterpret_cast<std::uintptr_t>(start);
    plan.spans.push_back({first, first + bytes});
    plan.bytes += bytes;
  }

  Readahead() : plan_(this_thread()), cursor_(plan_.cursor) {}
  ~Readahead() { plan_.cursor = cursor_; }
  Readahead(const Readahead&) = delete;
  Readahead& operator=(const Readahead&) = delete;

  /// Call after every `Beats` times five cycles or so of work.
  template <int Beats = 1>
  EIGEN_ALWAYS_INLINE void tick() {
    if constexpr (Beats > 2) tick<Beats - 2>();
    constexpr int beats = Beats == 1 ? 1 : 2;  // Two pass one cache line at most.
    cursor_.beats += beats;
    cursor_.at += beats * cursor_.pace;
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
    std::uintptr_t pace;  ///< Bytes a beat.
    std::uintptr_t beats;
  };

  struct Plan {
    std::vector<Span> spans;
    std::size_t taken = 0;
    std::uintptr_t bytes = 0;
    Cursor cursor{};
  };

  /// Inlined, it would be looked up again inside the kernels' loops, through a call.
  static EIGEN_DONT_INLINE Plan& this_thread() {
    thread_local Plan plan;
    return plan;
  }

  Plan& plan_;
  Cursor cursor_;
};

}  // namespace sacpp::detail::kernels
