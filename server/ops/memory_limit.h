#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace lockbroker::ops {

// The lowest memory limit on this process's cgroup, v2 or v1, and on those above it. `root` has
// proc/ and sys/ in it.
[[nodiscard]] std::optional<size_t> cgroup_memory_limit(const std::filesystem::path& root = "/");

// The budget where no setting gives one. It leaves room for the budget's reserve, the program
// itself and the kernel's socket buffers.
[[nodiscard]] size_t default_memory_budget(std::optional<size_t> limit, size_t host_memory);

[[nodiscard]] size_t host_memory();

}  // namespace lockbroker::ops
