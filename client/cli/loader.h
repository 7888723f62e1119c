// The command that `cache get` runs on a miss.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "client/cli/arguments.h"

namespace lockctl {

// The message goes to the callers who wait for this load, so it has none of the command's
// arguments.
struct LoaderFailed : std::runtime_error {
  LoaderFailed(const std::string& message, int exit_status)
      : std::runtime_error(message), status(exit_status) {}

  int status;
};

// Reads to the end. Nothing if there is over 64 MiB, since a command may print for ever.
std::optional<std::string> read_value(int descriptor);

// Runs the command and returns its output, or nothing if it exits with 66. Throws LoaderFailed.
lockbroker::Value load_from_command(const Arguments& arguments);

// Throws lockbroker::Error if this process was started by a loader of the same key, whose end it
// would wait for in vain.
void refuse_own_key(const Arguments& arguments);

}  // namespace lockctl
