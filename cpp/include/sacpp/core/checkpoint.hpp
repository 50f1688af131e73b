#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "sacpp/detail/state/archive.hpp"
#include "sacpp/detail/state/envelope.hpp"
#include "sacpp/detail/state/files.hpp"

// A class that can be stored has a default constructor, `serialize`, and a
// `static constexpr const char* kind`.

namespace sacpp {

/// The note is the caller's own text; the core never reads it.
template <class T>
std::string to_bytes(const T& object, std::string_view note = {}) {
  return detail::seal(T::kind, note, detail::Archive::save(object));
}

template <class T>
T from_bytes(std::string_view bytes) {
  const detail::Envelope envelope(bytes);
  require<StateError>(envelope.kind() == T::kind, "the checkpoint does not hold a ", T::kind);
  detail::Value state = envelope.state();
  T object;
  detail::Archive::load(state, object);
  return object;
}

/// Replaces the file atomically.
template <class T>
void save(const T& object, const std::filesystem::path& path) {
  detail::replace_file(path, to_bytes(object));
}

template <class T>
T load(const std::filesystem::path& path) {
  return from_bytes<T>(detail::read_file(path));
}

}  // namespace sacpp
