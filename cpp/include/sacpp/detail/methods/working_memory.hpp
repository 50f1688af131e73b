#pragma once

#include <cmath>
#include <cstdlib>
#include <new>

#include "sacpp/core/errors.hpp"
#include "sacpp/detail/data/specification.hpp"

namespace sacpp::detail {

/// The matrices that a method holds at once. Where they are large, work starts only if the system
/// would grant them, so that running out of memory is a quick error that leaves nothing half done.
class WorkingMemory {
 public:
  WorkingMemory() = default;

  WorkingMemory(const char* kind, const Specification& spec, Index matrices)
      : kind_(kind),
        features_(spec.features),
        bytes_(static_cast<double>(matrices) * std::pow(spec.size() + 1, 2) * sizeof(double)) {}

  template <class Work>
  void run(const Work& work) const {
    constexpr double large = 1e8;  // Asking costs nothing beside the work on such matrices.
    if (bytes_ > large) {
      void* volatile room = std::malloc(static_cast<std::size_t>(bytes_));  // It is never touched.
      if (room == nullptr) refuse();
      std::free(room);
    }
    try {
      work();
    } catch (const std::bad_alloc&) {
      refuse();
    }
  }

 private:
  [[noreturn]] void refuse() const {
    throw MemoryError(message("out of memory: ", kind_, " on ", features_, " columns needs about ",
                              std::ceil(bytes_ / 1e8) / 10,
                              " GB free for its matrices, beside the rows that it keeps"));
  }

  const char* kind_ = "";
  Index features_ = 0;
  double bytes_ = 0;
};

}  // namespace sacpp::detail
