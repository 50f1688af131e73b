#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "sacpp/detail/kernels/table.hpp"

namespace sacpp::detail::kernels {

inline std::uint32_t bits_of(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

/// The bits of the float 1 + |t| are its octave, and then its place within the octave.
inline bool assign_bins(const double* values, Index count, Bins bins,
                        std::uint32_t* __restrict out) {
  constexpr std::uint32_t one = 0x3f800000;
  constexpr std::uint32_t infinite = 0x7f800000;
  constexpr std::uint32_t last_place = (Bins::octaves << 16) - 1;
  std::uint32_t largest = 0;
  for (Index i = 0; i < count; ++i) {
    // Adding 0 keeps -0 with 0.
    const auto t = static_cast<float>((values[i] / 2 - bins.centre) * bins.scale + 0.0);
    const std::uint32_t bits = bits_of(1 + std::abs(t));
    largest = std::max(largest, bits);
    const std::uint32_t place = std::min((bits - one) >> 7U, last_place);
    out[i] = Bins::octaves * bins.cuts + ((place * bins.cuts >> 16U) ^ (0 - (bits_of(t) >> 31U)));
  }
  return largest < infinite;
}

}  // namespace sacpp::detail::kernels
