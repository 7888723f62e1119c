#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "usage/command.h"

namespace lockbroker::usage {

// Stands where a verb may, and asks for the help of the verbs after it.
inline constexpr std::string_view kHelpVerb = "help";

// What each word of a command line is, up to the first mistake.
struct Scan {
  Path path;
  bool has_help_verb = false;
  std::vector<std::pair<const Option*, std::string>> options;
  Words operands;
  std::optional<Words> after_dashes;
  std::string mistake;
  const Option* lacks_value = nullptr;  // the last word, if that is the mistake
};

// Sets nothing. The result points into `program`. Not thread-safe.
Scan scan(const Command& program, Words words);

}  // namespace lockbroker::usage
