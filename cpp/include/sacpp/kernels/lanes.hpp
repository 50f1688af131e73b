#pragma once

#include <algorithm>
#include <cstdint>

#include "sacpp/core/types.hpp"

namespace sacpp::kernels {

/// The doubles in one vector register of the processor being compiled for.
using Lanes = Eigen::internal::packet_traits<double>::type;
inline constexpr Index lanes = Eigen::internal::packet_traits<double>::size;

// Naming a vector type as a template argument drops its may_alias attribute, which is harmless.
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#endif
using Tile = Eigen::internal::PacketBlock<Lanes, lanes>;
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif

inline Lanes splat(double value) { return Eigen::internal::pset1<Lanes>(value); }
inline Lanes load(const double* from) { return Eigen::internal::ploadu<Lanes>(from); }
inline void store(double* to, const Lanes& values) { Eigen::internal::pstoreu(to, values); }
inline Lanes multiply(const Lanes& a, const Lanes& b) { return Eigen::internal::pmul(a, b); }
inline Lanes add(const Lanes& a, const Lanes& b) { return Eigen::internal::padd(a, b); }
inline double sum(const Lanes& values) { return Eigen::internal::predux(values); }

inline Lanes multiply_add(const Lanes& a, const Lanes& b, const Lanes& c) {
  return Eigen::internal::pmadd(a, b, c);
}

/// Asks for the cache line `ahead` doubles after `from`, which need not be readable.
inline void prefetch(const double* from, Index ahead) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(from) + ahead * sizeof(double);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer past the array's end may not be formed.
  Eigen::internal::prefetch(reinterpret_cast<const double*>(address));
}

/// Memory that this thread will read next. Kernels fetch it a line at a time as they compute, so
/// that the wait for the next block hides behind the work on this one.
struct Readahead {
  const double* start = nullptr;
  Index done = 0;
  Index size = 0;

  static Readahead& current() {
    thread_local Readahead upcoming;
    return upcoming;
  }

  void tick() {
    if (done >= size) return;
    prefetch(start, done);
    done += 8;
  }
};

/// The sum of a vector expression, on more accumulators than Eigen's own, so that the additions
/// never wait for each other.
template <class Values>
double sum_of(const Eigen::ArrayBase<Values>& values) {
  constexpr Index group = 4 * lanes;
  const Eigen::internal::evaluator<Values> source(values.derived());
  Readahead upcoming = Readahead::current();
  Lanes sums[4] = {splat(0), splat(0), splat(0), splat(0)};
  Index i = 0;
  for (; i + group <= values.size(); i += group) {
    for (Index k = 0; k < 4; ++k) {
      sums[k] = add(sums[k], source.template packet<Eigen::Unaligned, Lanes>(i + k * lanes));
    }
    for (Index k = 0; k < std::max<Index>(1, lanes / 4); ++k) upcoming.tick();
  }
  Readahead::current() = upcoming;
  for (; i + lanes <= values.size(); i += lanes) {
    sums[0] = add(sums[0], source.template packet<Eigen::Unaligned, Lanes>(i));
  }
  double total = sum(add(add(sums[0], sums[1]), add(sums[2], sums[3])));
  for (; i < values.size(); ++i) total += source.coeff(i);
  return total;
}

}  // namespace sacpp::kernels
