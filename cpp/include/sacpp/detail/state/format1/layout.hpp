#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "sacpp/detail/state/bytes.hpp"

namespace sacpp::detail::format1 {

/// Format 1 stored each object's members in order, with no names or types. A layout lists them, as
/// `name:type` apart by spaces; those named `_` are read and dropped. If the list starts with `|`,
/// an index says which one of them follows. The types are:
///
///   int, real, text, matrix   as in bytes.hpp
///   rowmatrix                 a matrix, row after row
///   reals, pairs              a count, and so many numbers or pairs of numbers
///   ?type, [type              a flag or a count, and so many values
///   +type                     a value, unless the bytes have ended
///   Name, Name<type           another layout, in which `$` stands for that type
///
/// `migrate`, if given, turns the record into that of format 2. It must survive any values.
struct Layout {
  std::string_view name;
  std::string_view fields;
  void (*migrate)(Value&) = nullptr;
};

using Layouts = std::vector<Layout>;

class LayoutReader {
 public:
  LayoutReader(Layouts layouts, ByteReader& in) : layouts_(std::move(layouts)), in_(in) {}

  Value read(std::string_view type) {
    if (type == "int") return Value::of_integer(in_.word());
    if (type == "real") return Value::of_real(in_.word<double>());
    if (type == "matrix") return Value::of_matrix(in_.matrix());
    if (type == "reals") return Value::of_matrix(in_.numbers(in_.count(), 1));
    if (type == "pairs") return Value::of_matrix(in_.numbers(2, in_.count()).transpose());
    if (type == "rowmatrix") {
      const auto rows = in_.word();
      return Value::of_matrix(in_.numbers(in_.word(), rows).transpose());
    }
    Value value;
    if (type == "text") {
      value.type = Value::Type::text;
      value.text = in_.text();
    } else if (type[0] == '[') {
      value.type = Value::Type::list;
      for (Index left = in_.count(); left > 0; --left) value.items.push_back(read(type.substr(1)));
    } else if (type[0] == '?' || type[0] == '+') {
      if (type[0] == '?' ? index_below(2) == 1 : !in_.done()) value = read(type.substr(1));
    } else {
      const auto [name, argument] = split(type, '<');
      value = read_record(layout_named(name), argument);
    }
    return value;
  }

 private:
  static std::pair<std::string_view, std::string_view> split(std::string_view text, char mark) {
    const std::size_t at = std::min(text.find(mark), text.size());
    return {text.substr(0, at), text.substr(std::min(at + 1, text.size()))};
  }

  const Layout& layout_named(std::string_view name) const {
    for (const Layout& layout : layouts_) {
      if (layout.name == name) return layout;
    }
    throw StateError("the checkpoint holds an unknown kind of object");
  }

  std::int64_t index_below(std::int64_t count) {
    const auto index = in_.word();
    expect(index >= 0 && index < count);
    return index;
  }

  Value read_record(const Layout& layout, std::string_view argument) {
    std::string_view rest = layout.fields;
    if (rest.substr(0, 1) == "|") {
      rest.remove_prefix(1);
      for (auto skip = index_below(std::count(rest.begin(), rest.end(), ':')); skip > 0; --skip) {
        rest = split(rest, ' ').second;
      }
      rest = split(rest, ' ').first;
    }
    Value record = Value::of(Value::Type::record);
    for (; !rest.empty(); rest = split(rest, ' ').second) {
      const auto [name, pattern] = split(split(rest, ' ').first, ':');
      std::string type(pattern);
      if (type.back() == '$') type.replace(type.size() - 1, 1, argument);
      Value field = read(type);
      if (name != "_") record.add(name, std::move(field));
    }
    if (layout.migrate != nullptr) layout.migrate(record);
    return record;
  }

  Layouts layouts_;
  ByteReader& in_;
};

}  // namespace sacpp::detail::format1
