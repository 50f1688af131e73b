#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "sacpp/core/random.hpp"
#include "sacpp/core/types.hpp"

namespace sacpp::detail {

/// Sobol's sequence with nested scrambling. Each point is uniform on the unit cube, each aligned
/// run of 2^m points is evenly spread, and different keys give independent replicates.
class QuasiRandom {
 public:
  explicit QuasiRandom(Index dimensions) : directions_(dimensions) {
    std::uint32_t polynomial = 1;
    for (Index j = 0; j < dimensions; ++j) {
      if (j > 0) polynomial = next_irreducible(polynomial);
      directions_[j] = directions_of(polynomial);
    }
  }

  Index dimensions() const { return static_cast<Index>(directions_.size()); }

  /// Writes the points first, first + 1, ... of the replicate `key`, one a row.
  void fill(std::uint64_t key, Count first, Eigen::Ref<RowMatrix> points) const {
    for (Index j = 0; j < dimensions(); ++j) {
      Random random(key, j);
      const std::array<std::uint64_t, 3> salt{random(), random() | 1U, random()};
      auto index = static_cast<std::uint32_t>(first);
      std::uint64_t digits = 0;
      for (int k = 0; k < bits; ++k)
        digits ^= ((index ^ (index >> 1U)) >> k & 1U) * directions_[j][k];
      for (Index i = 0; i < points.rows(); ++i) {
        points(i, j) = scrambled(digits, salt);
        int changed = 0;  // The Gray code changes at the index's lowest zero bit.
        while (changed < bits - 1 && (index >> changed & 1U) != 0) ++changed;
        digits ^= directions_[j][changed];
        ++index;
      }
    }
  }

 private:
  static constexpr int bits = 32;
  /// Binary fractions with their first digit in the lowest bit.
  using Directions = std::array<std::uint64_t, bits>;

  static int degree(std::uint32_t polynomial) {
    int found = 0;
    while ((polynomial >>= 1U) != 0) ++found;
    return found;
  }

  /// Polynomials are over GF(2), one bit a coefficient.
  static std::uint32_t next_irreducible(std::uint32_t polynomial) {
    for (bool divides = true; divides;) {
      polynomial += 2;
      divides = false;
      for (std::uint32_t by = 3; !divides && 2 * degree(by) <= degree(polynomial); by += 2) {
        std::uint32_t rest = polynomial;
        while (rest != 0 && degree(rest) >= degree(by)) rest ^= by << (degree(rest) - degree(by));
        divides = rest == 0;
      }
    }
    return polynomial;
  }

  static Directions directions_of(std::uint32_t polynomial) {
    const int order = degree(polynomial);
    Random random(polynomial);
    Directions v{};
    for (int k = 0; k < bits; ++k) {
      const std::uint64_t last = std::uint64_t{1} << k;
      if (order == 0) {
        v[k] = last;
      } else if (k < order) {
        v[k] = last | (random() & (last - 1));
      } else {
        v[k] = v[k - order] << order;
        for (int lag = 1; lag <= order; ++lag)
          v[k] ^= (polynomial >> (order - lag) & 1U) * v[k - lag];
      }
    }
    return v;
  }

  /// Sums and products carry upwards only, so each digit is flipped by a hash of those before it.
  static double scrambled(std::uint64_t x, const std::array<std::uint64_t, 3>& salt) {
    x += salt[0];
    x ^= x * 0xd1342543de82ef96ULL;
    x = x * salt[1] + salt[2];
    x ^= x * 0x9e3779b97f4a7c16ULL;
    std::uint64_t mask = ~std::uint64_t{0};
    for (unsigned width = 32; width > 0; width /= 2) {  // Reverses the bits.
      mask ^= mask << width;
      x = (x >> width & mask) | (x << width & ~mask);
    }
    return (static_cast<double>(static_cast<std::int64_t>(x >> 12U)) + 0.5) * 0x1p-52;
  }

  std::vector<Directions> directions_;
};

}  // namespace sacpp::detail
