// A shell's script knows no verbs or options. At each Tab it runs `PROGRAM __complete WORD...` with
// the words up to the cursor, and offers what that prints.
#pragma once

#include <string>
#include <string_view>

#include "usage/command.h"

namespace lockbroker::usage {

inline constexpr std::string_view kCompleteWord = "__complete";

// Throws Mistake for a shell other than bash, zsh and fish.
std::string completion_script(const std::string& program, const std::string& shell);

// What the last of `words` may become. The first line is `files`, `commands` or `words`. Each line
// after `words` has one, then a tab and its meaning.
std::string completions(const Command& program, Words words);

}  // namespace lockbroker::usage
