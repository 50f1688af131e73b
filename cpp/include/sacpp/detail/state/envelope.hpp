#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "sacpp/core/random.hpp"
#include "sacpp/detail/state/encoding.hpp"
#include "sacpp/detail/state/format1/reader.hpp"

// In every format, a checkpoint is: signature, format version, kind, note, state, checksum.

namespace sacpp::detail {

inline constexpr std::uint64_t format_version = 2;
inline constexpr std::string_view signature = "\x89sacpp\r\n";

/// Each step is a bijection of the running value, so a change within one word always shows.
inline std::uint64_t checksum(std::string_view bytes) {
  std::uint64_t sum = bytes.size();
  for (std::size_t at = 0; at < bytes.size(); at += word_size) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min(word_size, bytes.size() - at));
    sum = scramble(sum ^ word) + 1;
  }
  return sum;
}

inline std::string seal(std::string_view kind, std::string_view note, const Value& state) {
  std::string bytes(signature);
  put_word(bytes, format_version);
  put_text(bytes, kind);
  put_text(bytes, note);
  bytes.reserve(bytes.size() + encoded_size(state) + word_size);
  encode(state, bytes);
  put_word(bytes, checksum(bytes));
  return bytes;
}

/// A checkpoint whose signature, version and checksum are right. It refers to the bytes.
class Envelope {
 public:
  explicit Envelope(std::string_view bytes) {
    require<StateError>(bytes.substr(0, signature.size()) == signature, "not a sacpp checkpoint");
    require<StateError>(bytes.size() >= signature.size() + 2 * word_size,
                        "the checkpoint is truncated");
    const std::string_view body = bytes.substr(0, bytes.size() - word_size);
    rest_ = ByteReader(body.substr(signature.size()));
    version_ = rest_.word<std::uint64_t>();
    require<StateError>(version_ <= format_version, "the checkpoint has format version ", version_,
                        ", newer than this release's ", format_version, ": upgrade sacpp");
    require<StateError>(
        ByteReader(bytes.substr(body.size())).word<std::uint64_t>() == checksum(body),
        "the checkpoint is truncated or altered");
    kind_ = rest_.text();
    note_ = rest_.text();
  }

  const std::string& kind() const { return kind_; }
  const std::string& note() const { return note_; }

  /// The state, in today's format. The caller has checked that it knows the kind.
  Value state() const {
    ByteReader in = rest_;
    Value state = version_ == 1 ? format1::read(kind_, in) : decode(in);
    expect(version_ > 0 && in.done());
    return state;
  }

 private:
  ByteReader rest_{std::string_view()};
  std::uint64_t version_ = 0;
  std::string kind_;
  std::string note_;
};

}  // namespace sacpp::detail
