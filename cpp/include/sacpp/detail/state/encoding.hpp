#pragma once

#include <string>

#include "sacpp/detail/state/bytes.hpp"

// Format 2. A value is one byte for its type, and then:
//   none, integer, real   one word
//   text                  its length and its bytes
//   matrix                its rows, its columns, and its numbers column after column
//   list                  its length and its values
//   record                its length and, for each field, one byte for the length of its name, the
//                         name, and the value

namespace sacpp::detail {

/// Room enough for the encoding, so that a large state is not copied as it grows.
inline std::size_t encoded_size(const Value& value) {
  std::size_t size = 1 + word_size * (2 + value.matrix.size()) + value.text.size();
  for (const Value& item : value.items) size += encoded_size(item);
  for (const std::string& name : value.names) size += 1 + name.size();
  return size;
}

inline void encode(const Value& value, std::string& out) {
  out += static_cast<char>(value.type);
  switch (value.type) {
    case Value::Type::none:
    case Value::Type::integer:
      return put_word(out, value.integer);
    case Value::Type::real:
      return put_bytes(out, &value.real, word_size);
    case Value::Type::text:
      return put_text(out, value.text);
    case Value::Type::matrix:
      put_word(out, value.matrix.rows());
      put_word(out, value.matrix.cols());
      return put_bytes(out, value.matrix.data(), value.matrix.size() * word_size);
    case Value::Type::list:
    case Value::Type::record:
      put_word(out, value.items.size());
  }
  for (std::size_t k = 0; k < value.items.size(); ++k) {
    if (value.type == Value::Type::record) {
      out += static_cast<char>(value.names[k].size());
      out += value.names[k];
    }
    encode(value.items[k], out);
  }
}

inline Value decode(ByteReader& in, int depth = 0) {
  constexpr int deepest = 32;  // Twice what any state needs; it bounds the stack.
  const auto byte = [&] { return static_cast<unsigned char>(in.bytes(1)[0]); };
  Value value = Value::of(static_cast<Value::Type>(byte()));
  expect(depth < deepest && value.type <= Value::Type::record);
  if (value.type <= Value::Type::integer) value.integer = in.word();
  if (value.type == Value::Type::real) value.real = in.word<double>();
  if (value.type == Value::Type::text) value.text = in.text();
  if (value.type == Value::Type::matrix) value.matrix = in.matrix();
  for (Index left = value.type >= Value::Type::list ? in.count() : 0; left > 0; --left) {
    if (value.type == Value::Type::record) value.names.emplace_back(in.bytes(byte()));
    value.items.push_back(decode(in, depth + 1));
  }
  return value;
}

}  // namespace sacpp::detail
