#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

// All that the configuration reader asks of the file system.
namespace lockbroker::config::files {

inline constexpr size_t kMaxBytes = size_t{512} << 10;

enum class Kind { kNone, kFile, kFolder };

// Follows symbolic links.
[[nodiscard]] Kind kind(const std::filesystem::path& path);

// Throws std::system_error, also for a file above kMaxBytes. A pipe gives the same text each time.
[[nodiscard]] std::string read(const std::filesystem::path& path);

// The folder's entries, sorted. Throws std::system_error.
[[nodiscard]] std::vector<std::filesystem::path> list(const std::filesystem::path& folder);

// The paths that some work asked about, present or not, and the state that each was in.
class Footprint {
 public:
  using State = std::array<int64_t, 5>;

  // Replaces the footprint with that of `work`, even if `work` throws.
  void record(const std::function<void()>& work);
  // Whether the same work might now find something else. It opens no file.
  [[nodiscard]] bool changed() const;

 private:
  std::map<std::filesystem::path, State> states_;
};

}  // namespace lockbroker::config::files
