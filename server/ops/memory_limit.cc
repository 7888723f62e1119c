#include "server/ops/memory_limit.h"

#include <absl/strings/str_split.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace lockbroker::ops {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBudgetWithoutLimit = size_t{2} << 30;
constexpr Millis kReadingPeriod{5};

}  // namespace

std::optional<size_t> cgroup_memory_limit(const fs::path& root) {
  std::optional<size_t> lowest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // id:controllers:path, with no controllers for v2
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3 || (!parts[1].empty() && parts[1] != "memory")) continue;
    const fs::path mount = root / "sys/fs/cgroup" / parts[1];
    const char* const file = parts[1].empty() ? "memory.max" : "memory.limit_in_bytes";
    // A container may have its own group mounted as the top, and then the lower ones are missing.
    for (fs::path group = fs::path(parts[2]).relative_path();; group = group.parent_path()) {
      if (size_t limit = 0; std::ifstream(mount / group / file) >> limit) {
        lowest = std::min(limit, lowest.value_or(limit));
      }
      if (group.empty()) break;
    }
  }
  return lowest;
}

size_t default_memory_budget(std::optional<size_t> limit, size_t host_memory) {
  // v1 writes "no limit" as a huge number.
  if (limit && *limit < host_memory) return *limit / 5 * 3;
  return std::min(kBudgetWithoutLimit, host_memory / 2);
}

size_t host_memory() {
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

SocketMemory::SocketMemory(const fs::path& root) {
  constexpr std::string_view kV2 = "0::/";
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with(kV2)) continue;
    const fs::path group = root / "sys/fs/cgroup" / line.substr(kV2.size());
    if (size_t limit = 0; std::ifstream(group / "memory.max") >> limit) {
      statistics_ = group / "memory.stat";
    }
  }
}

size_t SocketMemory::bytes(Time now) {
  if (statistics_.empty() || now < stale_at_) return bytes_;
  stale_at_ = now + kReadingPeriod;
  std::ifstream lines(statistics_);
  std::string name;
  for (size_t value = 0; lines >> name >> value;) {
    if (name == "sock") return bytes_ = value;
  }
  return bytes_ = 0;
}

}  // namespace lockbroker::ops
