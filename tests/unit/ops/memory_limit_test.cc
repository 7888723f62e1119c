#include "server/ops/memory_limit.h"

#include <catch2/catch.hpp>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>

namespace lockbroker::ops {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMiB = size_t{1} << 20;

using Files = std::map<std::string, std::string>;

auto read_with(const std::string& groups, const Files& files, const auto& read) {
  std::string folder = fs::temp_directory_path() / "cgroup-XXXXXX";
  const fs::path root = mkdtemp(folder.data());
  const auto write = [](const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  write(root / "proc/self/cgroup", groups);
  for (const auto& [path, text] : files) write(root / "sys/fs/cgroup" / path, text);
  const auto found = read(root);
  fs::remove_all(root);
  return found;
}

std::optional<size_t> limit_with(const std::string& groups, const Files& files) {
  return read_with(groups, files, [](const fs::path& root) { return cgroup_memory_limit(root); });
}

TEST_CASE("Socket buffers count only in a group of cgroup v2 that has a limit") {
  const auto sockets_with = [](const std::string& limit) {
    return read_with("0::/box",
                     {{"box/memory.max", limit}, {"box/memory.stat", "anon 1\nsock 4096\nfile 2"}},
                     [](const fs::path& root) { return SocketMemory(root).bytes(Clock::now()); });
  };
  CHECK(sockets_with("268435456") == 4096);
  CHECK(sockets_with("max") == 0);
}

TEST_CASE("The limit of cgroup v2 is the lowest on the way to the top") {
  CHECK(limit_with("0::/", {{"memory.max", "268435456"}}) == 256 * kMiB);
  CHECK(limit_with("0::/pod/box", {{"pod/box/memory.max", "max"},
                                   {"pod/memory.max", "1000"},
                                   {"memory.max", "2000"}}) == 1000);
  CHECK(limit_with("0::/", {{"memory.max", "max"}}) == std::nullopt);
  CHECK(limit_with("", {}) == std::nullopt);
}

TEST_CASE("The limit of cgroup v1 is found, also where the container's group is the top") {
  const std::string groups = "5:cpu,cpuacct:/other\n4:memory:/docker/box\n0::/";
  CHECK(limit_with(groups, {{"memory/docker/box/memory.limit_in_bytes", "1000"},
                            {"memory/other/memory.limit_in_bytes", "10"},
                            {"memory/memory.limit_in_bytes", "9223372036854771712"}}) == 1000);
  CHECK(limit_with(groups, {{"memory/memory.limit_in_bytes", "3000"}}) == 3000);
}

TEST_CASE("The default budget is three fifths of a limit, and modest without one") {
  CHECK(default_memory_budget(500 * kMiB, 8192 * kMiB) == 300 * kMiB);
  CHECK(default_memory_budget(std::nullopt, 8192 * kMiB) == 2048 * kMiB);
  CHECK(default_memory_budget(9223372036854771712, 8192 * kMiB) == 2048 * kMiB);
  CHECK(default_memory_budget(std::nullopt, 1024 * kMiB) == 512 * kMiB);
}

}  // namespace
}  // namespace lockbroker::ops
