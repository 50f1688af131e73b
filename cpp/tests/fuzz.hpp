#pragma once

#include <array>
#include <cstdlib>
#include <cstring>
#include <string>

#include "check.hpp"
#include "sacpp/core/checkpoint.hpp"

namespace check {

/// Alters numbers of a checkpoint and mends its checksum, so that the reader's own checks are all
/// that stands in the way. Each try must be refused, or give an object that `use` can work with.
/// SACPP_FUZZ multiplies the number of tries.
template <class T, class Use>
void fuzz(const T& object, int tries, const Use& use) {
  using namespace sacpp;
  constexpr std::size_t word = sizeof(std::uint64_t);
  const std::string whole = to_bytes(object);
  const std::size_t start = 4 * word + std::strlen(T::kind);

  // Lengths, counts and flags are the small integers; most other words are data.
  std::vector<std::size_t> places;
  std::vector<std::size_t> structural;

  for (std::size_t at = start; at + 2 * word <= whole.size(); at += word) {
    std::uint64_t value = 0;
    std::memcpy(&value, &whole[at], word);
    places.push_back(at);
    if (value > 0 && value < 1U << 24U) structural.push_back(at);
  }

  const char* factor = std::getenv("SACPP_FUZZ");
  Random random(whole.size());
  int refused = 0;
  for (int left = tries * (factor != nullptr ? std::stoi(factor) : 1); left > 0; --left) {
    std::string bytes = whole;
    for (std::uint64_t edits = 1 + random() % 2; edits > 0; --edits) {
      const auto& among = random() % 4 == 0 ? places : structural;
      const std::size_t at =
          std::min(among[random() % among.size()] + word * (random() % 3 / 2), places.back());
      std::uint64_t value = 0;
      std::memcpy(&value, &bytes[at], word);
      const std::array<std::uint64_t, 10> values = {0,
                                                    value + 1,
                                                    value - 1,
                                                    2 * value,
                                                    random(),
                                                    random() >> (random() % 64),
                                                    value ^ 1ULL << 63U,
                                                    0x7ff0000000000000ULL,
                                                    0x7ff8000000000000ULL,
                                                    0x7fe0000000000000ULL};
      std::memcpy(&bytes[at], &values[random() % values.size()], word);
    }
    const std::uint64_t sum =
        detail::checksum(std::string_view(bytes).substr(0, bytes.size() - word));
    std::memcpy(&bytes[bytes.size() - word], &sum, word);
    try {
      T opened = from_bytes<T>(bytes);
      use(opened);
    } catch (const std::logic_error&) {
      ++refused;
    } catch (const DivergenceError&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
}

}  // namespace check
