#pragma once

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>
#include <system_error>

#include "sacpp/core/archive.hpp"
#include "sacpp/core/random.hpp"

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

// A checkpoint is: signature, format version, kind, note, the object, checksum. A class that can be
// stored has a default constructor, `serialize`, and a `static constexpr const char* kind`.

namespace sacpp {

/// What a checkpoint holds. The note is the caller's own text; the core never reads it.
struct CheckpointHeader {
  std::string kind;
  std::string note;
};

namespace detail {

inline constexpr std::string_view signature = "\x89sacpp\r\n";

/// Each step is a bijection of the running value, so a change within one word always shows.
inline std::uint64_t checksum(std::string_view bytes) {
  std::uint64_t sum = bytes.size();
  for (std::size_t at = 0; at < bytes.size(); at += sizeof sum) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min(sizeof word, bytes.size() - at));
    sum = scramble(sum ^ word) + 1;
  }
  return sum;
}

/// Verifies the envelope, fills `header`, and returns a reader of the object.
inline Reader open_checkpoint(std::string_view bytes, CheckpointHeader& header) {
  require<StateError>(bytes.substr(0, signature.size()) == signature, "not a sacpp checkpoint");
  std::uint64_t sum = 0;
  require<StateError>(bytes.size() >= signature.size() + 2 * sizeof sum,
                      "the checkpoint is truncated");
  const std::string_view body = bytes.substr(0, bytes.size() - sizeof sum);
  Reader reader(body.substr(signature.size()));
  reader(reader.version);
  require<StateError>(reader.version <= format_version, "the checkpoint has format version ",
                      reader.version, ", newer than this release's ", format_version,
                      ": upgrade sacpp");
  std::memcpy(&sum, bytes.data() + body.size(), sizeof sum);
  require<StateError>(sum == checksum(body), "the checkpoint is truncated or altered");
  reader(header.kind, header.note);
  return reader;
}

inline bool flush_to_disk(std::FILE* file) {
#ifdef _WIN32
  return std::fflush(file) == 0 && _commit(_fileno(file)) == 0;
#else
  return std::fflush(file) == 0 && fsync(fileno(file)) == 0;
#endif
}

}  // namespace detail

template <class T>
std::string to_bytes(const T& object, std::string note = {}) {
  Writer writer;
  writer.bytes = detail::signature;
  std::string kind = T::kind;
  writer(writer.version, kind, note, const_cast<T&>(object));  // A writer only reads.
  std::uint64_t sum = detail::checksum(writer.bytes);
  writer(sum);
  return std::move(writer.bytes);
}

inline CheckpointHeader read_header(std::string_view bytes) {
  CheckpointHeader header;
  detail::open_checkpoint(bytes, header);
  return header;
}

template <class T>
T from_bytes(std::string_view bytes) {
  CheckpointHeader header;
  Reader reader = detail::open_checkpoint(bytes, header);
  require<StateError>(header.kind == T::kind, "the checkpoint does not hold a ", T::kind);
  T object;
  reader(object);
  reader.expect(reader.remaining() == 0);
  return object;
}

/// Replaces the file atomically: a reader sees the old bytes or the new ones, whole.
inline void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::path draft = path;
  draft += message('.', std::random_device()(), ".tmp");
  std::FILE* file = std::fopen(draft.string().c_str(), "wbx");
  bool written = file != nullptr;
  if (written) {
    written = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() &&
              detail::flush_to_disk(file);
    written = std::fclose(file) == 0 && written;
  }
  std::error_code error(written ? 0 : errno, std::generic_category());
  if (written) std::filesystem::rename(draft, path, error);
  if (written && !error) return;
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  throw std::filesystem::filesystem_error("cannot write the checkpoint", path, error);
}

template <class T>
void save(const T& object, const std::filesystem::path& path) {
  replace_file(path, to_bytes(object));
}

template <class T>
T load(const std::filesystem::path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  require<StateError>(file.good(), "cannot read the checkpoint ", path);
  return from_bytes<T>(bytes);
}

}  // namespace sacpp
