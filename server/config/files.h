#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

// All that the configuration reader asks of the file system.
namespace lockbroker::config::files {

inline constexpr size_t kMaxBytes = size_t{512} << 10;

enum class Kind { kNone, kFile, kFolder };

// Follows symbolic links.
[[nodiscard]] Kind kind(const std::filesystem::path& path);

// Throws std::system_error, also for a file above kMaxBytes.
[[nodiscard]] std::string read(const std::filesystem::path& path);

// The folder's entries, sorted. Throws std::system_error.
[[nodiscard]] std::vector<std::filesystem::path> list(const std::filesystem::path& folder);

}  // namespace lockbroker::config::files
