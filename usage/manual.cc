#include "usage/manual.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include "usage/help.h"

namespace lockbroker::usage {
namespace {

// One line that roff prints as it stands, so that it can be pasted into a shell.
std::string line(const std::string& text) {
  return "\\&" +
         absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}}) +
         "\n";
}

std::string paragraphs(const Command& command) {
  std::string text = line(command.summary + ".");
  for (const std::string& paragraph : command.paragraphs) text += ".PP\n" + line(paragraph);
  return text;
}

std::string options(const Command& command) {
  std::string text;
  for (const Option& option : command.options) {
    text += ".TP\n.B\n" + line(heading(option)) + line(option.help);
  }
  return text;
}

std::string examples(const Command& command) {
  std::string text;
  for (const std::string& example : command.examples) text += line(example);
  return text.empty() ? "" : ".PP\n.nf\n" + text + ".fi\n";
}

std::string verbs(const Path& path) {
  std::string text;
  for (const Command& verb : path.back()->verbs) {
    const Path inner = with(path, verb);
    text += ".SS\n" + line(synopsis(inner)) + paragraphs(verb) + options(verb) + examples(verb) +
            verbs(inner);
  }
  return text;
}

}  // namespace

std::string manual(const Command& program) {
  const Path path{&program};
  return ".TH " + absl::AsciiStrToUpper(program.name) +
         " 1 \"\" \"lockbroker " LOCKBROKER_VERSION "\"\n.nh\n.ad l\n.SH NAME\n" + program.name +
         " \\- " + line(program.summary) + ".SH SYNOPSIS\n" + line(synopsis(path)) +
         ".SH DESCRIPTION\n" + paragraphs(program) + ".SH EXAMPLES\n" + examples(program) +
         ".SH OPTIONS\n" + options(program) + (program.verbs.empty() ? "" : ".SH VERBS\n") +
         verbs(path);
}

}  // namespace lockbroker::usage
