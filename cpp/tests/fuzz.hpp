#pragma once

#include <array>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "check.hpp"
#include "sacpp/core/checkpoint.hpp"

// Damages checkpoints and mends their checksums, so that the readers' own checks are all that
// stands in the way. Each try must be refused, or give an object that `use` can work with.
// SACPP_FUZZ multiplies the number of tries.

namespace check {

inline constexpr std::size_t word = sacpp::detail::word_size;

/// Replaces a word by a neighbour, an extreme number, or noise.
inline void damage_word(void* place, sacpp::Random& random) {
  std::uint64_t value = 0;
  std::memcpy(&value, place, word);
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
  std::memcpy(place, &values[random() % values.size()], word);
}

/// Whether a word looks like a length, a count or a flag. Words lie at any offset, so the exponent
/// of a round number, with the zeros of the next after it, must not pass for one.
inline bool is_structural(const char* place) {
  std::uint64_t value = 0;
  std::memcpy(&value, place, word);
  if (*place == 0 || value >= 1U << 24U) return false;
  while (value > 0xff) value >>= 8U;
  return (value & 0x7fU) != 0x3f && (value & 0x7fU) != 0x40;
}

/// Alters words of a checkpoint of any format. Lengths, counts and flags are the small integers,
/// and most other words are data.
inline std::string damage_bytes(std::string bytes, sacpp::Random& random) {
  const std::size_t start = 2 * word;
  const std::size_t places = bytes.size() - start - 2 * word;
  std::vector<std::size_t> structural;
  for (std::size_t at = start; at < start + places; ++at) {
    if (is_structural(&bytes[at])) structural.push_back(at);
  }
  for (std::uint64_t edits = 1 + random() % 2; edits > 0; --edits) {
    const std::size_t at =
        random() % 4 == 0 ? start + random() % places : structural[random() % structural.size()];
    damage_word(&bytes[at + word * (random() % 3 / 2)], random);
  }
  bytes.resize(bytes.size() - word);
  sacpp::detail::put_word(bytes, sacpp::detail::checksum(bytes));
  return bytes;
}

/// Alters one field of a state, and leaves it well formed.
inline void damage_field(sacpp::detail::Value& value, sacpp::Random& random) {
  using Type = sacpp::detail::Value::Type;
  sacpp::Matrix& matrix = value.matrix;
  if (!value.items.empty() && random() % 16 != 0) {
    damage_field(value.items[random() % value.items.size()], random);
  } else if (value.type == Type::list && !value.items.empty()) {
    random() % 2 == 0 ? value.items.pop_back() : value.items.push_back(value.items.front());
  } else if (value.type == Type::integer || value.type == Type::real) {
    damage_word(&value.integer, random);
    damage_word(&value.real, random);
  } else if (matrix.size() > 0 && random() % 2 == 0) {
    damage_word(matrix.data() + random() % matrix.size(), random);
  } else if (value.type == Type::matrix) {
    const auto near = [&](sacpp::Index size) { return std::abs(size - 1 + int(random() % 3)); };
    matrix.conservativeResizeLike(sacpp::Matrix::Ones(near(matrix.rows()), near(matrix.cols())));
  } else {
    value = {};
  }
}

/// Opens `tries` checkpoints that `damaged(random)` makes.
template <class T, class Damaged, class Use>
void open_damaged(int tries, std::uint64_t seed, const Damaged& damaged, const Use& use) {
  const char* factor = std::getenv("SACPP_FUZZ");
  sacpp::Random random(seed);
  int refused = 0;
  for (int left = tries * (factor != nullptr ? std::stoi(factor) : 1); left > 0; --left) {
    try {
      T opened = sacpp::from_bytes<T>(damaged(random));
      use(opened);
    } catch (const std::logic_error&) {
      ++refused;
    } catch (const sacpp::DivergenceError&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
}

template <class T, class Use>
void fuzz_bytes(const std::string& bytes, int tries, const Use& use) {
  open_damaged<T>(
      tries, bytes.size(), [&](sacpp::Random& random) { return damage_bytes(bytes, random); }, use);
}

/// Two tries in three alter a field, and the others the encoding.
template <class T, class Use>
void fuzz(const T& object, int tries, const Use& use) {
  const std::string bytes = sacpp::to_bytes(object);
  const auto damaged = [&](sacpp::Random& random) {
    if (random() % 3 == 0) return damage_bytes(bytes, random);
    sacpp::detail::Value state = sacpp::detail::Archive::save(object);
    damage_field(state, random);
    return sacpp::detail::seal(T::kind, "", state);
  };
  open_damaged<T>(tries, bytes.size(), damaged, use);
}

}  // namespace check
