#pragma once

#include <optional>
#include <string>

#include "usage/command.h"

namespace lockbroker::usage {

// Sets the options that `words` give, and calls `choose` of the command that they name. If they ask
// for help, the version, the man page or completion, it returns that text and does neither.
// It adds the options for those to `program`. Throws Mistake. Not thread-safe.
std::optional<std::string> parse(Command program, const Words& words);

}  // namespace lockbroker::usage
