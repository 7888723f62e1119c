#include "usage/help.h"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "usage/scan.h"

namespace lockbroker::usage {
namespace {

constexpr size_t kWidth = 100;
constexpr size_t kTermWidth = 28;

// Continues `line` with `text`, and indents further lines as far.
std::string wrapped(std::string line, const std::string& text) {
  const size_t indent = line.size();
  std::string lines;
  for (const auto word : absl::StrSplit(text, ' ')) {
    if (line.size() > indent && line.size() + word.size() >= kWidth) {
      lines += std::exchange(line, std::string(indent, ' ')) + "\n";
    }
    line.append(line.size() > indent ? " " : "").append(word.data(), word.size());
  }
  return lines + line + "\n";
}

std::string entry(const std::string& term, const std::string& meaning) {
  std::string line = "  " + term + " ";
  line.resize(std::max(line.size(), kTermWidth), ' ');
  return wrapped(line, meaning);
}

}  // namespace

std::string heading(const Option& option) {
  return (option.letter != 0 ? std::string{'-', option.letter, ',', ' '} : "") + option.spelling() +
         (option.value.empty() ? "" : " " + option.value);
}

std::string help(const Path& path) {
  const Command& command = *path.back();
  std::string text = command.summary + ".\n\nUsage: " + synopsis(path) + "\n";
  if (!command.examples.empty()) text += "\nExamples:\n";
  for (const std::string& example : command.examples) text += "  " + example + "\n";
  if (!command.verbs.empty()) {
    text += "\nVerbs:\n";
    for (const Command& verb : command.verbs) text += entry(verb.name, verb.summary);
    text += entry(std::string(kHelpVerb) + " VERB", "Explain a verb");
  }
  if (!command.options.empty()) text += "\nOptions:\n";
  for (const Option& option : command.options) {
    text += entry((option.letter != 0 ? "" : "    ") + heading(option), option.help);
  }
  for (const std::string& paragraph : command.paragraphs) text += "\n" + wrapped("", paragraph);
  if (path.size() > 1) {
    text += "\nSee `" + path.front()->name + " --help` for the options that go with every verb.\n";
  }
  return text;
}

}  // namespace lockbroker::usage
