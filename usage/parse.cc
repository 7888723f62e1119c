#include "usage/parse.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>

#include "usage/completion.h"
#include "usage/help.h"
#include "usage/manual.h"
#include "usage/scan.h"

namespace lockbroker::usage {
namespace {

// They have no `set`: printed_answer() knows them by name.
std::vector<Option> common_options() {
  return {{.name = "help", .letter = 'h', .help = "Print this help"},
          {.name = "version", .help = "Print the version"},
          {.name = "manual", .help = "Print the man page"},
          {.name = "completion",
           .value = "SHELL",
           .help = "Print the completion script for bash, zsh or fish",
           .suggestions = {"bash", "zsh", "fish"}}};
}

std::optional<std::string> printed_answer(const Scan& line) {
  const Command& program = *line.path.front();
  for (const auto& [option, value] : line.options) {
    if (option->name == "help") return help(line.path);
    if (option->name == "version") return program.name + " " LOCKBROKER_VERSION "\n";
    if (option->name == "manual") return manual(program);
    if (option->name == "completion") return completion_script(program.name, value);
  }
  const bool lone_help = program.verbs.empty() && line.operands == Words{std::string(kHelpVerb)};
  return line.has_help_verb || lone_help ? std::optional(help(line.path)) : std::nullopt;
}

void set_options(const Scan& line) {
  std::set<const Option*> seen;
  for (const auto& [option, value] : line.options) {
    if (!seen.insert(option).second && !option->repeats && !option->value.empty()) {
      throw Mistake(option->spelling() + " is given twice");
    }
    try {
      option->set(value);
    } catch (const Mistake& mistake) {
      throw Mistake(option->spelling() + ": " + mistake.what());
    }
  }
}

bool fits(const std::string& operands, size_t count) {
  size_t least = 0;
  size_t most = 0;
  for (const auto word : absl::StrSplit(operands, ' ', absl::SkipEmpty())) {
    if (absl::EndsWith(word, "--")) break;
    least += absl::StartsWith(word, "[") ? 0 : 1;
    most = absl::EndsWith(word, "...") ? SIZE_MAX : most + 1;
  }
  return count >= least && count <= most;
}

// In `acquire x -- echo hi`, the last two words would be taken for more names.
bool has_stray_command(const Command& verb, const Scan& line) {
  if (verb.takes_command() || !verb.operands.ends_with("...") || line.operands.empty())
    return false;
  if (!line.after_dashes || line.after_dashes->empty()) return false;
  const std::string& first = line.after_dashes->front();
  return !first.starts_with('-') && first != kHelpVerb;
}

void choose(const Scan& line) {
  const Command& verb = *line.path.back();
  if (!verb.verbs.empty()) throw Mistake("a verb is missing");
  if (has_stray_command(verb, line)) {
    throw Mistake(verb.name +
                  " runs no command; if those are names, put them all on one side of --");
  }
  Words operands = line.operands;
  Words command;
  Words& tail = verb.takes_command() ? command : operands;
  if (line.after_dashes)
    tail.insert(tail.end(), line.after_dashes->begin(), line.after_dashes->end());
  if (command.empty() && std::ranges::find(line.operands, kHelpVerb) != line.operands.end()) {
    throw Mistake(verb.takes_command() ? "help is a name only before -- COMMAND"
                                       : "if help is meant as a name, put -- before it");
  }
  const bool needs_command =
      verb.takes_command() && (line.after_dashes || !absl::StrContains(verb.operands, "[--"));
  if (!fits(verb.operands, operands.size()) || (needs_command && command.empty())) {
    throw Mistake("expected " + synopsis(line.path));
  }
  set_options(line);
  if (verb.choose) verb.choose(std::move(operands), std::move(command));
}

}  // namespace

std::optional<std::string> parse(Command program, const Words& words) {
  std::ranges::move(common_options(), std::back_inserter(program.options));
  if (words.empty() && !program.verbs.empty()) return help({&program});
  if (words.size() > 1 && words.front() == kCompleteWord) {
    return completions(program, {words.begin() + 1, words.end()});
  }
  const Scan line = scan(program, words);
  try {
    if (!line.mistake.empty()) throw Mistake(line.mistake);
    std::optional<std::string> answer = printed_answer(line);
    if (!answer) choose(line);
    return answer;
  } catch (const Mistake& mistake) {
    throw Mistake(std::string(mistake.what()) + " (see `" + full_name(line.path) + " --help`)");
  }
}

}  // namespace lockbroker::usage
