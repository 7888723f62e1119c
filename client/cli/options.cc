#include "client/cli/options.h"

#include <absl/strings/numbers.h>

#include <fstream>

namespace lockctl {
namespace {

using usage::Mistake;
using usage::Option;

constexpr const char* kForever = "forever";

Millis duration_from(const std::string& typed, Millis longest) {
  const auto duration = parse_duration(typed);
  if (!duration) throw Mistake(typed + " is not a duration like 500ms or 30s");
  if (*duration > longest) throw Mistake("the longest is " + format_duration(longest));
  return *duration;
}

}  // namespace

Option flag(std::string name, bool& target, std::string help) {
  return {.name = std::move(name), .help = std::move(help), .set = [&target](const std::string&) {
            target = true;
          }};
}

Option text(std::string name, std::string value, std::string& target, std::string help) {
  return {.name = std::move(name),
          .value = std::move(value),
          .help = std::move(help),
          .set = [&target](const std::string& typed) { target = typed; }};
}

Option duration(std::string name, Millis& target, std::string help, Millis longest) {
  return {.name = std::move(name),
          .value = "DURATION",
          .help = std::move(help),
          .set = [&target, longest](const std::string& typed) {
            target = duration_from(typed, longest);
          }};
}

Option wait(std::optional<Millis>& target, std::string help) {
  return {.name = "wait",
          .letter = 'w',
          .value = "DURATION",
          .help = std::move(help),
          .set =
              [&target](const std::string& typed) {
                target = typed == kForever ? Millis::max() : duration_from(typed, kLongest);
              },
          .suggestions = {kForever}};
}

Option ttl(Millis& target) {
  return {.name = "ttl",
          .value = "DURATION",
          .help = "How long to keep the value, or `forever` [the broker's cache.ttl]",
          .set =
              [&target](const std::string& typed) {
                target = typed == kForever ? Millis::max() : duration_from(typed, Millis::max());
                if (target > Millis::zero()) return;
                throw Mistake(
                    "a TTL of zero would keep nothing; give a longer one or `forever`, or leave it "
                    "out for the broker's default");
              },
          .suggestions = {kForever}};
}

Option token_file(std::string& target) {
  return {.name = "token-file",
          .value = "FILE",
          .help = "Read the broker's token from a file [LOCKBROKER_TOKEN has the token itself]",
          .set = [&target](const std::string& path) {
            std::string line;
            if (!std::getline(std::ifstream(path), line) || line.empty()) {
              throw Mistake("cannot read a token from " + path);
            }
            target = line.substr(0, line.find('\r'));
          }};
}

Option lettered(char letter, Option option) {
  option.letter = letter;
  return option;
}

int64_t parse_count(const std::string& text, int64_t most) {
  int64_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= 1 && number <= most) return number;
  throw Mistake("expected a whole number from 1 to " + std::to_string(most));
}

}  // namespace lockctl
