#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"

// A stateful class has one member for both directions:
//
//   template <class Archive> void serialize(Archive& archive) {
//     archive(count_, mean_, history_);
//     archive.expect(count_ >= 0 && mean_.size() == columns_);
//   }
//
// `expect` states every invariant that memory safety or termination rests on, since a reader must
// survive any bytes. `archive.version` is the format being read. Every number takes eight
// little-endian bytes.

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "sacpp needs a little-endian processor"
#endif

namespace sacpp {

inline constexpr std::uint64_t format_version = 1;

/// Walks a value's structure. `Self` moves the bytes, in or out.
template <class Self>
class Archive {
 public:
  std::uint64_t version = format_version;

  template <class... Values>
  void operator()(Values&... values) {
    (visit(values), ...);
  }

  void expect(bool holds) const {
    if constexpr (Self::loading) require<StateError>(holds, "the checkpoint is inconsistent");
  }

 private:
  Archive() = default;
  friend Self;

  Self& self() { return static_cast<Self&>(*this); }

  /// Moves a length. One read is refused unless that many items of `bytes` can still follow.
  std::size_t length(std::size_t size, std::size_t bytes) {
    std::uint64_t stored = size;
    self().transfer(&stored, sizeof stored);
    if constexpr (Self::loading) expect(stored <= self().remaining() / bytes);
    return static_cast<std::size_t>(stored);
  }

  template <class T>
  void visit(T& value) {
    if constexpr (std::is_same_v<T, double> || std::is_same_v<T, std::uint64_t>) {
      self().transfer(&value, sizeof value);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      auto wide = static_cast<std::int64_t>(value);
      self().transfer(&wide, sizeof wide);
      if constexpr (Self::loading) value = static_cast<T>(wide);
      expect(static_cast<std::int64_t>(value) == wide);
    } else if constexpr (std::is_base_of_v<Eigen::EigenBase<T>, T>) {
      visit_dense(value);
    } else {
      value.serialize(self());
    }
  }

  template <class Dense>
  void visit_dense(Dense& dense) {
    Index rows = dense.rows();
    Index cols = dense.cols();
    (*this)(rows, cols);
    if constexpr (Self::loading) {
      constexpr Index longest = Index{1} << 30;
      expect(rows >= 0 && cols >= 0 && rows <= longest && cols <= longest);
      expect(static_cast<std::size_t>(rows * cols) <= self().remaining() / sizeof(double));
      expect(Dense::RowsAtCompileTime == Eigen::Dynamic || rows == Dense::RowsAtCompileTime);
      expect(Dense::ColsAtCompileTime == Eigen::Dynamic || cols == Dense::ColsAtCompileTime);
      dense.resize(rows, cols);
    }
    visit_run(dense.data(), static_cast<std::size_t>(dense.size()));
  }

  template <class T>
  void visit_run(T* items, std::size_t size) {
    if constexpr (std::is_same_v<T, double> || std::is_same_v<T, char>) {
      if (size > 0) self().transfer(items, size * sizeof(T));
    } else {
      for (std::size_t i = 0; i < size; ++i) visit(items[i]);
    }
  }

  void visit(std::string& text) {
    text.resize(length(text.size(), 1));
    visit_run(text.data(), text.size());
  }

  template <class T>
  void visit(std::vector<T>& items) {
    items.resize(length(items.size(), sizeof(double)));
    visit_run(items.data(), items.size());
  }

  template <class T, std::size_t Size>
  void visit(std::array<T, Size>& items) {
    visit_run(items.data(), Size);
  }

  template <class T>
  void visit(std::optional<T>& item) {
    bool present = item.has_value();
    visit(present);
    if constexpr (Self::loading) item = present ? std::optional<T>(T()) : std::nullopt;
    if (item) visit(*item);
  }

  template <class... Ts>
  void visit(std::variant<Ts...>& choice) {
    auto index = static_cast<std::int64_t>(choice.index());
    visit(index);
    if constexpr (Self::loading) choose(choice, index, std::index_sequence_for<Ts...>());
    std::visit([this](auto& held) { this->visit(held); }, choice);
  }

  template <class Variant, std::size_t... Which>
  void choose(Variant& choice, std::int64_t index, std::index_sequence<Which...> /*all*/) {
    expect(((index == std::int64_t{Which} && (choice.template emplace<Which>(), true)) || ...));
  }
};

class Writer : public Archive<Writer> {
 public:
  static constexpr bool loading = false;
  std::string bytes;

  void transfer(const void* data, std::size_t size) {
    bytes.append(static_cast<const char*>(data), size);
  }
};

class Reader : public Archive<Reader> {
 public:
  static constexpr bool loading = true;

  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::size_t remaining() const { return rest_.size(); }

  void transfer(void* data, std::size_t size) {
    expect(size <= rest_.size());
    std::memcpy(data, rest_.data(), size);
    rest_.remove_prefix(size);
  }

 private:
  std::string_view rest_;
};

}  // namespace sacpp
