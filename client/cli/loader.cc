#include "client/cli/loader.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "client/cli/invocation.h"
#include "client/cli/pipe.h"
#include "client/cpp/src/endpoint.h"

namespace lockctl {
namespace {

constexpr size_t kLargestOutput = size_t{64} << 20U;
// A word `PID:LOAD` for each lockctl above this process that is running a loader.
constexpr const char* kLoading = "LOCKCTL_LOADING";

std::string loads_above() {
  const char* loads = std::getenv(kLoading);
  return loads != nullptr ? loads : "";
}

// A hash, since a key may be long and have any character.
std::string load_id(const Arguments& arguments) {
  const lockbroker::detail::Endpoint endpoint(arguments.connection);
  return std::to_string(std::hash<std::string>()(endpoint.address() + " " + arguments.subject));
}

pid_t spawn(const Arguments& arguments, const Descriptor& output) {
  const Invocation loader(
      arguments.command, kLoading,
      std::to_string(getpid()) + ":" + load_id(arguments) + " " + loads_above());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, loader.program(), &actions, nullptr, loader.argv(), loader.envp());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw LoaderFailed(exec_failure(loader.program(), error), exec_status(error));
  return pid;
}

}  // namespace

std::optional<std::string> read_value(int descriptor) {
  std::string value;
  std::array<char, 65'536> part{};
  while (value.size() <= kLargestOutput) {
    const int count = checked(TEMP_FAILURE_RETRY(read(descriptor, part.data(), part.size())),
                              "cannot read the value");
    if (count == 0) return value;
    value.append(part.data(), count);
  }
  return std::nullopt;
}

lockbroker::Value load_from_command(const Arguments& arguments) {
  Pipe output;
  const pid_t loader = spawn(arguments, output.writer);
  output.writer.close();
  lockbroker::Value value = read_value(output.reader.get());
  if (!value) throw LoaderFailed(arguments.program() + " printed over 64 MiB", kExitUsage);
  int wait_status = 0;
  checked(waitpid(loader, &wait_status, 0), "cannot wait for the command");
  const int status = exit_status(wait_status);
  if (status == kExitAbsent) return std::nullopt;
  if (status == 0) return value;
  throw LoaderFailed(arguments.program() + " failed with status " + std::to_string(status), status);
}

void refuse_own_key(const Arguments& arguments) {
  const std::string loads = loads_above();
  for (const auto word : absl::StrSplit(loads, ' ', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> load = absl::StrSplit(word, ':');
    pid_t loading = 0;
    if (load.second != load_id(arguments) || !absl::SimpleAtoi(load.first, &loading)) continue;
    // A daemon that a loader started keeps the variable after the load has ended.
    if (kill(loading, 0) != 0 && errno == ESRCH) continue;
    throw lockbroker::Error(lockbroker::ErrorCode::kRefused,
                            "the command that loads " + arguments.subject +
                                " asked for its own key, and would wait for itself");
  }
}

}  // namespace lockctl
