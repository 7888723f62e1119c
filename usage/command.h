// A program's command line, described once. Parsing, help, the man page and completion all read it.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace lockbroker::usage {

using Words = std::vector<std::string>;

constexpr int kExitUsage = 64;  // EX_USAGE

// What is wrong with a command line. It may quote the user, so make it printable.
class Mistake : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Option {
  std::string name;  // without its dashes
  char letter = 0;
  std::string value;  // what its value is called; empty for a flag. Shells complete a FILE
  std::string help;
  std::function<void(const std::string& value)> set;  // may throw Mistake
  Words suggestions;                                  // values for shells to offer
  bool repeats = false;

  [[nodiscard]] std::string spelling() const { return "--" + name; }
};

// A program, or one of its verbs.
struct Command {
  std::string name;
  // As the help shows them, and as they are counted: `[A]` may be missing, `A...` is one or more,
  // and `-- COMMAND...` or `[-- COMMAND...]` at the end takes a command.
  std::string operands;
  std::string summary;
  std::vector<Option> options;  // they also apply to its verbs
  Words paragraphs;
  Words examples;
  std::vector<Command> verbs;
  // Takes the operands, and the command after `--`, once the options are set. May throw Mistake.
  std::function<void(Words operands, Words command)> choose;

  [[nodiscard]] bool takes_command() const;
};

// A program, and then the verbs that lead to one of its commands.
using Path = std::vector<const Command*>;

// "lockctl cache get".
std::string full_name(const Path& path);
// "lockctl cache get [OPTIONS] KEY".
std::string synopsis(const Path& path);
// Those of the last command, and then those of the commands above it.
std::vector<const Option*> options_of(const Path& path);
Path with(Path path, const Command& verb);

}  // namespace lockbroker::usage
