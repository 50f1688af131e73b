#pragma once

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>
#include <system_error>

#include "sacpp/core/errors.hpp"

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

namespace sacpp::detail {

inline bool flush_to_disk(std::FILE* file) {
#ifdef _WIN32
  return std::fflush(file) == 0 && _commit(_fileno(file)) == 0;
#else
  return std::fflush(file) == 0 && fsync(fileno(file)) == 0;
#endif
}

/// Replaces the file atomically: a reader sees the old bytes or the new ones, whole.
inline void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::path draft = path;
  draft += message('.', std::random_device()(), ".tmp");
  std::FILE* file = std::fopen(draft.string().c_str(), "wbx");
  bool written = file != nullptr;
  if (written) {
    written =
        std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() && flush_to_disk(file);
    written = std::fclose(file) == 0 && written;
  }
  std::error_code error(written ? 0 : errno, std::generic_category());
  if (written) std::filesystem::rename(draft, path, error);
  if (written && !error) return;
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  throw std::filesystem::filesystem_error("cannot write the checkpoint", path, error);
}

inline std::string read_file(const std::filesystem::path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  require<StateError>(file.good(), "cannot read the checkpoint ", path);
  return bytes;
}

}  // namespace sacpp::detail
