#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"

#ifdef __linux__
#include <sched.h>
#endif

namespace sacpp::detail {

/// The cores that this thread may run on now, which `taskset` or a job scheduler may limit.
inline int usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

/// The threads that `n_jobs` asks for. As in joblib, -1 is every usable core, -2 all but one, and
/// so on down to one thread. No request gets more threads than cores.
inline int thread_count(int n_jobs) {
  require(n_jobs != 0, "n_jobs must not be 0: 1 is one thread, and -1 every core");
  if (n_jobs == 1) return 1;
  const int cores = usable_cores();
  return std::clamp(n_jobs < 0 ? cores + 1 + n_jobs : n_jobs, 1, cores);
}

/// While it lives, the `parallel_for` loops of this thread share their helper threads, which start
/// when first needed. None outlives it, so a later fork is safe.
class Crew {
 public:
  Crew() : leads_(current() == nullptr) {
    if (leads_) current() = this;
  }

  ~Crew() {
    if (!leads_) return;
    current() = nullptr;
    dismissed_ = true;
    wake();
    for (std::thread& helper : helpers_) helper.join();
  }

  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  /// Calls `work(0)` here, and `work(k)` on each helper that is ready before that returns. `work`
  /// must not throw.
  static void run(int threads, const std::function<void(int)>& work) {
    const Crew own;
    Crew& crew = *current();
    while (static_cast<int>(crew.helpers_.size()) + 1 < threads) {
      crew.helpers_.emplace_back(&Crew::serve, &crew, static_cast<int>(crew.helpers_.size()) + 1);
    }
    crew.work_ = &work;
    ++crew.round_;
    crew.wake();
    current() = nullptr;  // A loop within the work needs helpers of its own.
    work(0);
    current() = &crew;
    crew.work_ = nullptr;
    crew.wait([&] { return crew.busy_ == 0; });
  }

 private:
  static Crew*& current() {
    thread_local Crew* crew = nullptr;
    return crew;
  }

  void serve(int number) {
    for (Count seen = 0; !dismissed_;) {
      wait([&] { return dismissed_ || round_ != seen; });
      seen = round_;
      ++busy_;
      if (const auto* work = work_.load()) (*work)(number);
      --busy_;
      wake();
    }
  }

  /// Falling asleep and waking take longer than a block does, so short waits stay awake.
  template <class Ready>
  void wait(const Ready& ready) {
    const auto bedtime = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
    while (!ready()) {
      std::this_thread::yield();
      if (std::chrono::steady_clock::now() < bedtime) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      changed_.wait(lock, ready);
      --sleepers_;
    }
  }

  void wake() {
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  }

  bool leads_;
  std::vector<std::thread> helpers_;
  std::atomic<const std::function<void(int)>*> work_{nullptr};
  std::atomic<Count> round_{0};
  std::atomic<int> busy_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> dismissed_{false};
  std::mutex mutex_;
  std::condition_variable changed_;
};

/// Thread k starts with the tasks k, k + threads, ..., so that their data stay in its cache from
/// one loop to the next, and then takes what the others have left.
inline void share_out(Index count, int threads, const std::function<void(Index)>& task) {
  std::vector<std::atomic<Index>> taken(threads);
  std::atomic<bool> failed{false};
  std::exception_ptr error;
  Crew::run(threads, [&](int thread) {
    try {
      for (int turn = 0; turn < threads && thread < threads; ++turn) {
        const int lane = (thread + turn) % threads;
        for (Index i = 0; !failed && (i = lane + threads * taken[lane]++) < count;) task(i);
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
}

/// Calls `task(i)` for each i below `count`, on this thread and `threads - 1` others. A task that
/// throws ends the loop with its error.
template <class Task>
void parallel_for(Index count, int threads, const Task& task) {
  if (threads > 1 && count > 1) {
    return share_out(count, static_cast<int>(std::min<Index>(threads, count)), std::cref(task));
  }
  for (Index i = 0; i < count; ++i) task(i);
}

/// Calls `task(0)`, `task(1)` and so on one after the other, each on the thread that `parallel_for`
/// gives that number to first.
template <class Task>
void in_turns(int threads, const Task& task) {
  std::atomic<Index> turn{0};
  parallel_for(threads, threads, [&](Index i) {
    while (turn < i) std::this_thread::yield();
    if (turn > i) return;
    try {
      task(i);
    } catch (...) {
      turn = threads;
      throw;
    }
    ++turn;
  });
}

}  // namespace sacpp::detail
