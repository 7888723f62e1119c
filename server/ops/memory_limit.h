#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

#include "server/base/time.h"

namespace lockbroker::ops {

// The lowest memory limit on this process's cgroup, v2 or v1, and on those above it. `root` has
// proc/ and sys/ in it.
[[nodiscard]] std::optional<size_t> cgroup_memory_limit(const std::filesystem::path& root = "/");

// The budget where no setting gives one. It leaves room for the budget's reserve, and for the
// program itself.
[[nodiscard]] size_t default_memory_budget(std::optional<size_t> limit, size_t host_memory);

[[nodiscard]] size_t host_memory();

// The socket buffers that the kernel charges to this process's container. Only cgroup v2 does so,
// and a group with no limit of its own is no container: otherwise there are none.
class SocketMemory {
 public:
  explicit SocketMemory(const std::filesystem::path& root = "/");

  // It may be a few milliseconds old.
  [[nodiscard]] size_t bytes(Time now);

 private:
  std::filesystem::path statistics_;
  size_t bytes_ = 0;
  Time stale_at_ = Time::min();
};

}  // namespace lockbroker::ops
