#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <future>
#include <thread>
#include <vector>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"

namespace sacpp {

/// The threads that `n_jobs` asks for: -1 is every core, and no request gets more.
inline int thread_count(int n_jobs) {
  require(n_jobs >= 1 || n_jobs == -1, "n_jobs must be positive or -1, got ", n_jobs);
  if (n_jobs == 1) return 1;
  const int cores = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return n_jobs == -1 ? cores : std::min(n_jobs, cores);
}

/// Calls `task(i)` for each i below `count`, on this thread and `threads - 1` others. No thread
/// outlives the call, so a later fork is safe. A task that throws ends the loop with its error.
template <class Task>
void parallel_for(Index count, int threads, const Task& task) {
  std::atomic<Index> next{0};
  const auto work = [&] {
    try {
      for (Index i = next++; i < count; i = next++) task(i);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (Index k = 1; k < std::min<Index>(threads, count); ++k) {
    others.push_back(std::async(std::launch::async, work));
  }
  work();
  for (auto& other : others) other.get();
}

}  // namespace sacpp
