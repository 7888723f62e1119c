#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "client/cli/arguments.h"

namespace lockctl {

// Asks for the lock once, queueing for `wait` (unset: without limit). Throws lockbroker::Error.
using Attempt = std::function<void(std::optional<Millis> wait)>;

// Makes attempts until one succeeds or the wait is over, and tells the user what it is waiting for.
// A quiet period is waited out, and does not count against the wait.
void wait_for_lock(const Arguments& arguments, const Attempt& attempt,
                   const std::stop_token& stop = {});

// The label that was given, or else "user@host", or "user@host:program" for a command.
std::string label_of(const Arguments& arguments);

}  // namespace lockctl
