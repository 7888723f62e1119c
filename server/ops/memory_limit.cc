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

}  // namespace lockbroker::ops
