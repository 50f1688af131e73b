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
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#endif
#ifdef __linux__
#include <linux/limits.h>
#include <sys/xattr.h>
#endif

namespace sacpp::detail {

// The functions that return null or false on failure leave its cause in errno.

#ifdef _WIN32

/// A new file takes its permissions from its folder.
inline std::FILE* create_like(const std::filesystem::path& draft,
                              const std::filesystem::path& /*target*/) {
  return _wfopen(draft.c_str(), L"wbx");
}

inline bool sync_file(std::FILE* file) { return _commit(_fileno(file)) == 0; }
inline bool sync_folder(const std::filesystem::path& /*folder*/) { return true; }

#else

/// Where there is an access control list, a mode's group bits are only its upper limit.
inline bool copy_access_list([[maybe_unused]] const std::filesystem::path& from,
                             [[maybe_unused]] int to) {
#ifdef __linux__
  constexpr const char* name = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(from.c_str(), name, list.data(), list.size());
  if (size >= 0) return fsetxattr(to, name, list.data(), static_cast<std::size_t>(size), 0) == 0;
  fremovexattr(to, name);  // The draft may have inherited one from the folder.
#endif
  return true;
}

/// Creates `draft`, never open to anyone to whom an existing `target` is closed.
inline std::FILE* create_like(const std::filesystem::path& draft,
                              const std::filesystem::path& target) {
  struct stat old{};
  const bool exists = stat(target.c_str(), &old) == 0;
  const int file =
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
  if (file < 0) return nullptr;
  if (exists) {
    // Only root can keep another's ownership. If the group is lost, so are its rights.
    const bool same_group = fchown(file, old.st_uid, old.st_gid) == 0 ||
                            fchown(file, static_cast<uid_t>(-1), old.st_gid) == 0;
    const bool group_as_before = same_group && copy_access_list(target, file);
    // Where this fails, as on FAT, the file system has no modes.
    fchmod(file, old.st_mode & (group_as_before ? 07777 : 0707));
  }
  std::FILE* stream = fdopen(file, "wb");
  if (stream == nullptr) close(file);
  return stream;
}

inline bool sync_file(std::FILE* file) { return fsync(fileno(file)) == 0; }

/// Makes a rename outlast a power cut, unless the folder is unreadable or cannot be synced at all.
inline bool sync_folder(const std::filesystem::path& folder) {
  const int handle = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (handle < 0) return errno == EACCES;
  const bool synced = fsync(handle) == 0 || errno == EINVAL || errno == ENOTSUP;
  close(handle);
  return synced;
}

#endif

[[noreturn]] inline void cannot_write(const std::filesystem::path& path, std::error_code error) {
  throw std::filesystem::filesystem_error("cannot write the checkpoint", path, error);
}

/// The regular file that `path` leads to through any symbolic links. It need not exist yet.
inline std::filesystem::path file_behind(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  const fs::file_status found = fs::status(path);  // It throws if the links form a loop.
  if (fs::is_other(found)) cannot_write(path, make_error_code(std::errc::not_supported));
  fs::path target = fs::absolute(path);
  while (fs::is_symlink(target)) target = target.parent_path() / fs::read_symlink(target);
  return target;
}

/// Replaces the file atomically and durably: a reader sees the old bytes or the new ones, whole.
/// It keeps its permissions, and the symbolic links to it.
inline void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  const std::filesystem::path target = file_behind(path);
  const std::filesystem::path folder = target.parent_path();
  const std::filesystem::path draft = folder / message("sacpp.", std::random_device()(), ".tmp");
  const auto last_error = [] { return std::error_code(errno, std::generic_category()); };
  std::FILE* file = create_like(draft, target);
  if (file == nullptr) cannot_write(path, last_error());
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() &&
                       std::fflush(file) == 0 && sync_file(file);
  std::error_code error = written ? std::error_code() : last_error();
  if (std::fclose(file) != 0 && !error) error = last_error();
  if (!error) std::filesystem::rename(draft, target, error);
  if (error) {
    std::error_code ignored;
    std::filesystem::remove(draft, ignored);
    cannot_write(path, error);
  }
  if (!sync_folder(folder)) cannot_write(path, last_error());
}

inline std::string read_file(const std::filesystem::path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  require<StateError>(file.good(), "cannot read the checkpoint ", path);
  return bytes;
}

}  // namespace sacpp::detail
