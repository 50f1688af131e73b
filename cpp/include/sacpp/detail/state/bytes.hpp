#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "sacpp/detail/state/value.hpp"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "sacpp needs a little-endian processor"
#endif

// A number is a word of eight little-endian bytes. Text follows its length, and a matrix follows
// its numbers of rows and columns.

namespace sacpp::detail {

inline constexpr std::size_t word_size = 8;

inline void put_bytes(std::string& out, const void* data, std::size_t size) {
  if (size > 0) out.append(static_cast<const char*>(data), size);
}

inline void put_word(std::string& out, std::uint64_t word) { put_bytes(out, &word, word_size); }

inline void put_text(std::string& out, std::string_view text) {
  put_word(out, text.size());
  out += text;
}

/// Reads bytes in order. It refuses to pass their end, or to allocate more than they could fill.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }

  std::string_view bytes(std::size_t size) {
    expect(size <= rest_.size());
    const std::string_view front = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return front;
  }

  template <class Number = std::int64_t>
  Number word() {
    Number number{};
    bytes(word_size).copy(reinterpret_cast<char*>(&number), word_size);
    return number;
  }

  /// A number of items that each take at least a word.
  Index count() {
    const auto items = word<std::uint64_t>();
    expect(items <= rest_.size() / word_size);
    return static_cast<Index>(items);
  }

  std::string text() { return std::string(bytes(word<std::uint64_t>())); }

  /// So many numbers, column after column.
  Matrix numbers(std::int64_t rows, std::int64_t cols) {
    constexpr std::int64_t longest = std::int64_t{1} << 30;  // Their product cannot overflow.
    expect(rows >= 0 && cols >= 0 && rows <= longest && cols <= longest);
    const std::string_view data = bytes(static_cast<std::size_t>(rows * cols) * word_size);
    Matrix matrix(static_cast<Index>(rows), static_cast<Index>(cols));
    if (!data.empty()) std::memcpy(matrix.data(), data.data(), data.size());
    return matrix;
  }

  Matrix matrix() {
    const auto rows = word();
    return numbers(rows, word());
  }

 private:
  std::string_view rest_;
};

}  // namespace sacpp::detail
