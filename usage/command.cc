#include "usage/command.h"

#include <absl/strings/match.h>

#include <ranges>

namespace lockbroker::usage {

bool Command::takes_command() const { return absl::StrContains(operands, "--"); }

std::string full_name(const Path& path) {
  std::string name;
  for (const Command* command : path) name += (name.empty() ? "" : " ") + command->name;
  return name;
}

std::string synopsis(const Path& path) {
  const std::string operands = path.back()->verbs.empty() ? path.back()->operands : "VERB";
  return full_name(path) + " [OPTIONS]" + (operands.empty() ? "" : " " + operands);
}

std::vector<const Option*> options_of(const Path& path) {
  std::vector<const Option*> options;
  for (const Command* command : std::views::reverse(path)) {
    for (const Option& option : command->options) options.push_back(&option);
  }
  return options;
}

Path with(Path path, const Command& verb) {
  path.push_back(&verb);
  return path;
}

}  // namespace lockbroker::usage
