#include <spawn.h>
#include <sys/wait.h>

#include "client/cli/descriptor.h"
#include "client/cli/text.h"
#include "client/cli/verbs.h"

namespace lockctl {
namespace {

// No broker takes more, and a command may print for ever.
constexpr size_t kLargestValue = size_t{4} << 20U;

struct LoaderFailed {
  int status;
};

lockbroker::Value load_from_command(const Arguments& arguments) {
  Pipe output;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.writer.get(), STDOUT_FILENO);
  const std::vector<char*> argv = arguments.argv();
  pid_t loader = 0;
  const int error = posix_spawnp(&loader, argv.front(), &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw LoaderFailed{report_exec_failure(argv.front(), error)};
  output.writer.close();

  std::string value;
  for (std::string part; !(part = output.reader.receive()).empty();) {
    value += part;
    if (value.size() > kLargestValue) {
      throw lockbroker::Error(lockbroker::ErrorCode::kInvalid, "the value does not fit in 4 MiB");
    }
  }
  int wait_status = 0;
  checked(waitpid(loader, &wait_status, 0), "cannot wait for the command");
  const int status = exit_status(wait_status);
  if (status == kExitAbsent) return std::nullopt;
  if (status == 0) return value;
  say(arguments.command.front() + " failed with status " + std::to_string(status) +
      ", so nothing was stored");
  throw LoaderFailed{status};
}

}  // namespace

int cache_get(const Arguments& arguments) try {
  lockbroker::Client client(arguments.connection);
  const lockbroker::Value value = client.get_or_load(
      arguments.subject, [&] { return load_from_command(arguments); }, arguments.load);
  if (!value) {
    if (!arguments.quiet) say(arguments.subject + " does not exist");
    return kExitAbsent;
  }
  print(isatty(STDOUT_FILENO) != 0 ? printable(*value, "\n\t") : *value);
  return 0;
} catch (const LoaderFailed& failure) {
  return failure.status;
}

int cache_invalidate(const Arguments& arguments) {
  lockbroker::Client(arguments.connection).invalidate(arguments.subject);
  return 0;
}

}  // namespace lockctl
