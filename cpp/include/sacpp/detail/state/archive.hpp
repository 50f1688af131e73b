#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "sacpp/detail/state/value.hpp"

namespace sacpp::detail {

/// Moves an object's fields into a record, or out of one. A class states its schema once, for both
/// directions:
///
///   template <class Archive> void serialize(Archive& archive) {
///     archive("count", count_)("mean", mean_);
///     archive.expect(count_ >= 0 && mean_.size() == columns_);
///   }
///
/// `expect` states every invariant that memory safety or termination rests on, since a reader must
/// survive any bytes. A record with a field that the class does not name is refused.
class Archive {
 public:
  template <class T>
  static Value save(const T& object) {
    Value value;
    move(false, value, const_cast<T&>(object));  // Saving only reads.
    return value;
  }

  /// Uses up `value`.
  template <class T>
  static void load(Value& value, T& object) {
    move(true, value, object);
  }

  bool loading() const { return loading_; }

  void expect(bool holds) const {
    if (loading_) detail::expect(holds);
  }

  /// The context, if any, is passed on to the member's `serialize`.
  template <class T, class... Context>
  Archive& operator()(const char* name, T& member, const Context&... context) {
    move(loading_, field(name), member, context...);
    return *this;
  }

  /// The same for a matrix that was made only to be saved, and need not be copied.
  Archive& moved(const char* name, Matrix& member) {
    Value& value = field(name);
    set_type(loading_, value, Type::matrix);
    member.swap(value.matrix);
    return *this;
  }

  /// A field that was added to the schema: in an earlier record, the member keeps its default.
  template <class T, class... Context>
  Archive& added(const char* name, T& member, const Context&... context) {
    return loading_ && record_.find(name) == nullptr ? *this : (*this)(name, member, context...);
  }

  /// A variant, as a record whose one field is named for the alternative that it holds.
  template <class... Ts>
  Archive& choice(const char* name, std::variant<Ts...>& member,
                  const std::array<const char*, sizeof...(Ts)>& alternatives) {
    Archive inner(loading_, field(name));
    inner.choose(member, alternatives.data(), std::index_sequence_for<Ts...>());
    inner.finish();
    expect(inner.visited_ == 1);
    return *this;
  }

 private:
  using Type = Value::Type;

  Archive(bool loading, Value& record) : loading_(loading), record_(record) {
    set_type(loading, record, Type::record);
  }

  EIGEN_DONT_INLINE Value& field(const char* name) {
    ++visited_;
    return loading_ ? record_[name] : record_.add(name);
  }

  void finish() const { expect(visited_ == record_.items.size()); }

  static void set_type(bool loading, Value& value, Type type) {
    detail::expect(!loading || value.type == type);
    value.type = type;
  }

  template <class Variant, std::size_t... Which>
  void choose(Variant& member, const char* const* names, std::index_sequence<Which...> /*all*/) {
    const auto holds = [&](std::size_t which) {
      return loading_ ? visited_ == 0 && record_.find(names[which]) != nullptr
                      : member.index() == which;
    };
    ((holds(Which) ? move_alternative<Which>(names[Which], member) : void()), ...);
  }

  template <std::size_t Which, class Variant>
  void move_alternative(const char* name, Variant& member) {
    if (loading_) member.template emplace<Which>();
    (*this)(name, std::get<Which>(member));
  }

  template <class T, class... Context>
  static EIGEN_DONT_INLINE void move(bool loading, Value& value, T& member,
                                     const Context&... context) {
    if constexpr (std::is_same_v<T, double>) {
      set_type(loading, value, Type::real);
      loading ? member = value.real : value.real = member;
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      set_type(loading, value, Type::integer);
      if (!loading) value.integer = static_cast<std::int64_t>(member);
      if (loading) member = static_cast<T>(value.integer);
      detail::expect(static_cast<std::int64_t>(member) == value.integer);
    } else if constexpr (std::is_same_v<T, std::string>) {
      set_type(loading, value, Type::text);
      loading ? member = value.text : value.text = member;
    } else if constexpr (std::is_base_of_v<Eigen::EigenBase<T>, T>) {
      move_matrix(loading, value, member);
    } else {
      Archive inner(loading, value);
      member.serialize(inner, context...);
      inner.finish();
    }
  }

  template <class Dense>
  static void move_matrix(bool loading, Value& value, Dense& member) {
    set_type(loading, value, Type::matrix);
    if (!loading) {
      value.matrix = member;
    } else if constexpr (std::is_same_v<Dense, Matrix>) {
      member.swap(value.matrix);
    } else {
      detail::expect(Dense::ColsAtCompileTime != 1 || value.matrix.cols() == 1);
      member = value.matrix;
    }
  }

  static void move(bool loading, Value& value, std::vector<double>& member) {
    Vector numbers = Vector::Map(member.data(), static_cast<Index>(member.size()));
    move(loading, value, numbers);
    if (loading) member.assign(numbers.data(), numbers.data() + numbers.size());
  }

  /// Such lists may be long, so they too are stored as one column of numbers.
  static void move(bool loading, Value& value, std::vector<int>& member) {
    std::vector<double> numbers(member.begin(), member.end());
    move(loading, value, numbers);
    if (!loading) return;
    for (const double number : numbers) {
      detail::expect(std::abs(number) <= std::numeric_limits<int>::max());
    }
    member.assign(numbers.begin(), numbers.end());
  }

  template <class T>
  static void move(bool loading, Value& value, std::vector<T>& member) {
    set_type(loading, value, Type::list);
    if (!loading) value.items.resize(member.size());
    // Items that cannot be made from nothing are there already.
    if constexpr (std::is_default_constructible_v<T>) member.resize(value.items.size());
    detail::expect(member.size() == value.items.size());
    for (std::size_t k = 0; k < member.size(); ++k) move(loading, value.items[k], member[k]);
  }

  template <class T, class... Context>
  static void move(bool loading, Value& value, std::optional<T>& member,
                   const Context&... context) {
    if (loading) member = value.is_none() ? std::nullopt : std::optional<T>(T());
    if (member) move(loading, value, *member, context...);
  }

  bool loading_;
  Value& record_;
  std::size_t visited_ = 0;
};

}  // namespace sacpp::detail
