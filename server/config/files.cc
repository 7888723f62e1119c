#include "server/config/files.h"

#include <absl/cleanup/cleanup.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <mutex>
#include <system_error>

namespace lockbroker::config::files {

namespace fs = std::filesystem;

namespace {

thread_local std::map<fs::path, Footprint::State>* recording = nullptr;

// Follows links, so that it sees Kubernetes point a volume's links at a new folder.
Footprint::State state_of(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  return {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size,
          status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

void note(const fs::path& path) {
  if (recording != nullptr) recording->try_emplace(path, state_of(path));
}

std::string read_now(const fs::path& path) {
  const std::string what = "cannot read " + path.string();
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> block{};
  while (file) {
    file.read(block.data(), block.size());
    text.append(block.data(), static_cast<size_t>(file.gcount()));
    if (text.size() > kMaxBytes) {
      throw std::system_error(EFBIG, std::generic_category(),
                              what + " (the limit is " + std::to_string(kMaxBytes >> 10) + " KiB)");
    }
  }
  if (!file.eof()) throw std::system_error(errno, std::generic_category(), what);
  return text;
}

}  // namespace

Kind kind(const fs::path& path) {
  note(path);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  // What we may not look at is there all the same: reading it reports why.
  if (error == std::errc::permission_denied || fs::is_regular_file(status)) return Kind::kFile;
  return fs::is_directory(status) ? Kind::kFolder : Kind::kNone;
}

std::string read(const fs::path& path) {
  static std::mutex mutex;
  static std::map<fs::path, std::string> pipes;
  const std::scoped_lock lock(mutex);
  if (const auto known = pipes.find(path); known != pipes.end()) return known->second;
  note(path);
  std::error_code reported_by_reading;
  const bool pipe = fs::is_other(path, reported_by_reading);
  std::string text = read_now(path);
  if (pipe) pipes[path] = text;
  return text;
}

std::vector<fs::path> list(const fs::path& folder) {
  note(folder);
  std::vector<fs::path> entries(fs::directory_iterator(folder), fs::directory_iterator{});
  std::ranges::sort(entries);
  return entries;
}

void Footprint::record(const std::function<void()>& work) {
  states_.clear();
  recording = &states_;
  const absl::Cleanup stop = [] { recording = nullptr; };
  work();
}

bool Footprint::changed() const {
  return std::ranges::any_of(
      states_, [](const auto& entry) { return state_of(entry.first) != entry.second; });
}

}  // namespace lockbroker::config::files
