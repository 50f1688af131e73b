#pragma once

#include "sacpp/core/types.hpp"

// Eigen's operations on one vector register. Each also takes a plain number, so that a kernel's
// last few rows go through the same code as the others.

namespace sacpp::detail::kernels {

/// The numbers in one vector register of the processor being compiled for.
template <class Scalar>
using LanesOf = typename Eigen::internal::packet_traits<Scalar>::type;
template <class Scalar>
inline constexpr Index lanes_of = Eigen::internal::packet_traits<Scalar>::size;

using Lanes = LanesOf<double>;
inline constexpr Index lanes = lanes_of<double>;

// Naming a vector type as a template argument drops its may_alias attribute, which is harmless.
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#endif
using Tile = Eigen::internal::PacketBlock<Lanes, lanes>;
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif

template <class Value = Lanes>
EIGEN_ALWAYS_INLINE Value splat(double value) {
  return Eigen::internal::pset1<Value>(
      static_cast<typename Eigen::internal::unpacket_traits<Value>::type>(value));
}

template <class Value = Lanes, class Scalar>
EIGEN_ALWAYS_INLINE Value load(const Scalar* from) {
  return Eigen::internal::ploadu<Value>(from);
}

template <class Value, class Scalar>
EIGEN_ALWAYS_INLINE void store(Scalar* to, const Value& values) {
  Eigen::internal::pstoreu(to, values);
}

template <class Value>
EIGEN_ALWAYS_INLINE Value multiply(const Value& a, const Value& b) {
  return Eigen::internal::pmul(a, b);
}

template <class Value>
EIGEN_ALWAYS_INLINE Value add(const Value& a, const Value& b) {
  return Eigen::internal::padd(a, b);
}

template <class Value>
EIGEN_ALWAYS_INLINE Value multiply_add(const Value& a, const Value& b, const Value& c) {
  return Eigen::internal::pmadd(a, b, c);
}

template <class Value>
EIGEN_ALWAYS_INLINE double sum(const Value& values) {
  return Eigen::internal::predux(values);
}

}  // namespace sacpp::detail::kernels
