#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sacpp/core/random.hpp"
#include "sacpp/data/panel.hpp"

namespace sacpp {

/// A categorical column of X, as codes into a list of levels. Levels are matched by name, so each
/// chunk may have its own list, and that may hold levels which no row has.
struct FactorColumn {
  Index position;  ///< Among all the columns of X.
  Panel codes;     ///< One column. A negative code or NaN is a missing level.
  std::vector<std::string> levels;
  /// Levels are sorted by these numbers, if there are any, and then by name.
  std::vector<double> ranks = {};
  /// Whether they are instead to keep the order of the list.
  bool ordered = false;
  /// What the levels were before they became names. All chunks must agree.
  std::string type = "text";
};

/// The bits of a text, well mixed, and the same on every platform.
inline std::uint64_t text_hash(std::string_view text) {
  std::uint64_t hash = text.size();
  for (const char letter : text) hash = scramble(hash + 1 + static_cast<unsigned char>(letter));
  return hash;
}

/// A cluster's id as `Table::clusters` takes it. A number that a double cannot hold, or a name,
/// is hashed to 52 bits between 0 and 1: of ten million, two coincide once in a hundred tables.
inline double cluster_id(std::int64_t number) {
  if (number > -most_rows && number < most_rows) return static_cast<double>(number);
  return Random(static_cast<std::uint64_t>(number)).uniform();
}

/// A name that spells a whole number is that number's cluster.
inline double cluster_id(std::string_view name) {
  std::int64_t number = 0;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return std::to_string(number) == name ? cluster_id(number) : Random(text_hash(name)).uniform();
}

}  // namespace sacpp
