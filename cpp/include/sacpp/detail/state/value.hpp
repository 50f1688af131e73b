#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"

namespace sacpp::detail {

/// Refuses a checkpoint that breaks an invariant.
inline void expect(bool holds) {
  if (!holds) throw StateError("the checkpoint is inconsistent");
}

/// Stored state, as a tree with named fields. It stands between the objects and the bytes, so that
/// an older format can be migrated with no knowledge of today's classes.
struct Value {
  /// The numbers are those of the stored format.
  enum class Type : std::uint8_t { none, integer, real, text, matrix, list, record };

  Type type = Type::none;
  std::int64_t integer = 0;
  double real = 0;
  std::string text;
  Matrix matrix;
  std::vector<Value> items;        ///< Of a list or a record.
  std::vector<std::string> names;  ///< Of a record's items.

  static Value of(Type type) {
    Value value;
    value.type = type;
    return value;
  }

  static Value of_integer(std::int64_t integer) {
    Value value = of(Type::integer);
    value.integer = integer;
    return value;
  }

  static Value of_real(double real) {
    Value value = of(Type::real);
    value.real = real;
    return value;
  }

  static Value of_matrix(Matrix matrix) {
    Value value = of(Type::matrix);
    value.matrix = std::move(matrix);
    return value;
  }

  bool is_none() const { return type == Type::none; }

  Value* find(std::string_view name) {
    const auto at = std::find(names.begin(), names.end(), name);
    return at == names.end() ? nullptr : &items[at - names.begin()];
  }

  /// A record's field, which must be there.
  Value& operator[](std::string_view name) {
    Value* field = find(name);
    if (field == nullptr) throw StateError("the checkpoint lacks the field " + std::string(name));
    return *field;
  }

  /// Gives a record one more field.
  Value& add(std::string_view name, Value field = of(Type::none)) {
    names.emplace_back(name);
    return items.emplace_back(std::move(field));
  }

  /// Takes a field out of a record.
  Value take(std::string_view name) {
    const auto at = &(*this)[name] - items.data();
    Value field = std::move(items[at]);
    items.erase(items.begin() + at);
    names.erase(names.begin() + at);
    return field;
  }
};

}  // namespace sacpp::detail
