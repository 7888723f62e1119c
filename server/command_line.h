#pragma once

#include <optional>
#include <span>
#include <string>

#include "server/config/load.h"

namespace lockbroker {

struct CommandLine {
  config::Sources sources;
  bool check_config = false;
  std::optional<std::string> answer;  // help or the like, to print in place of serving
};

// Reads the arguments after the program's name, and the environment. It overwrites the login of
// --redis in `arguments`, where `ps` would show it. Throws usage::Mistake.
CommandLine read_command_line(std::span<char*> arguments);

}  // namespace lockbroker
