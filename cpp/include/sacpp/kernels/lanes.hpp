#pragma once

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
inline double sum(const Lanes& values) { return Eigen::internal::predux(values); }

inline Lanes multiply_add(const Lanes& a, const Lanes& b, const Lanes& c) {
  return Eigen::internal::pmadd(a, b, c);
}

/// The sum of a vector expression, on more accumulators than Eigen's own, so that the additions
/// never wait for each other.
template <class Values>
double sum_of(const Eigen::ArrayBase<Values>& values) {
  constexpr Index group = 8 * lanes;
  Eigen::Array<double, group, 1> sums = Eigen::Array<double, group, 1>::Zero();
  const Index whole = values.size() / group * group;
  for (Index i = 0; i < whole; i += group) sums += values.template segment<group>(i);
  return sums.sum() + values.tail(values.size() - whole).sum();
}

/// Asks for the cache line `ahead` doubles after `from`, which need not be readable.
inline void prefetch(const double* from, Index ahead) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(from) + ahead * sizeof(double);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer past the array's end may not be formed.
  Eigen::internal::prefetch(reinterpret_cast<const double*>(address));
}

}  // namespace sacpp::kernels
