// Options of each kind, which check their value and store it. They refer to their targets.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "client/cli/duration.h"
#include "usage/command.h"

namespace lockctl {

namespace usage = lockbroker::usage;

// The longest that the API's 32-bit milliseconds can carry, in whole days.
constexpr std::chrono::days kLongest{24};

usage::Option flag(std::string name, bool& target, std::string help);
usage::Option text(std::string name, std::string value, std::string& target, std::string help);
usage::Option duration(std::string name, Millis& target, std::string help,
                       Millis longest = kLongest);
// `forever` is Millis::max().
usage::Option wait(std::optional<Millis>& target, std::string help);
// `forever` is Millis::max(). Zero is refused.
usage::Option ttl(Millis& target);
usage::Option token_file(std::string& target);
usage::Option lettered(char letter, usage::Option option);

// Throws usage::Mistake unless `text` is a whole number from 1 to `most`.
int64_t parse_count(const std::string& text, int64_t most);

template <class Number>
usage::Option count(const char* name, const char* value, Number& target, const char* help) {
  return {.name = name, .value = value, .help = help, .set = [&target](const std::string& typed) {
            target = static_cast<Number>(parse_count(typed, std::numeric_limits<Number>::max()));
          }};
}

}  // namespace lockctl
