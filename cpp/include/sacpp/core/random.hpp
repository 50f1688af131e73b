#pragma once

#include <cstdint>
#include <cstring>
#include <limits>

namespace sacpp {

/// The SplitMix64 finaliser: a bijection whose output bits each depend on every input bit.
constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31U);
}

/// A number's bits, for a hash. Both zeros give the same.
inline std::uint64_t bits_of(double value) {
  std::uint64_t bits = 0;
  if (value != 0) std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

/// A random stream named by a seed and an index, the same on every platform. Giving each block of
/// work its own index makes resumed and parallel runs repeat exactly.
class Random {
 public:
  using result_type = std::uint64_t;

  explicit Random(std::uint64_t seed, std::uint64_t stream = 0)
      : state_(scramble(scramble(seed + increment) + stream)) {}

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return std::numeric_limits<result_type>::max(); }
  result_type operator()() { return scramble(state_ += increment); }

  /// Uniform on the open interval (0, 1).
  double uniform() {
    return (static_cast<double>(static_cast<std::int64_t>((*this)() >> 12U)) + 0.5) * 0x1p-52;
  }

 private:
  static constexpr std::uint64_t increment = 0x9e3779b97f4a7c15ULL;
  std::uint64_t state_;
};

}  // namespace sacpp
