#include "usage/completion.h"

#include <absl/strings/str_replace.h>

#include "usage/scan.h"

namespace lockbroker::usage {
namespace {

// COMP_WORDS will not do, since bash also splits at = and :. Its $2 is the last such part.
constexpr const char* kBash = R"sh(_PROGRAM() {
  local line=${COMP_LINE:0:COMP_POINT} words kind word
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  local typed=${words[${#words[@]} - 1]}
  COMPREPLY=()
  {
    read -r kind
    case $kind in
      files) compopt -o default ;;
      commands) compopt -o filenames; mapfile -t COMPREPLY < <(compgen -c -- "$2") ;;
      *) while read -r word _; do COMPREPLY+=("${word#"${typed%"$2"}"}"); done ;;
    esac
  } < <("${1/#\~/$HOME}" COMPLETE "${words[@]:1}" 2>/dev/null)
}
complete -F _PROGRAM PROGRAM
)sh";

// The last line lets it work both from $fpath and when it is sourced.
constexpr const char* kZsh = R"sh(#compdef PROGRAM
_PROGRAM() {
  local -a lines offers
  lines=("${(@f)$(${~words[1]} COMPLETE "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
  offers=("${(@)lines[2,-1]/$'\t'/:}")
  case $lines[1] in
    files) compset -P '--*='; _files ;;
    commands) _command_names -e ;;
    *) _describe PROGRAM offers ;;
  esac
}
if [[ $funcstack[1] == _PROGRAM ]]; then _PROGRAM; else compdef _PROGRAM PROGRAM; fi
)sh";

constexpr const char* kFish = R"sh(function __PROGRAM_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    type -q -- $words[1]; or return
    set -l lines ($words[1] COMPLETE $words[2..] "$typed" 2>/dev/null)
    switch "$lines[1]"
        case files
            set -l option (string match -r -- '^--[^=]*=' "$typed")
            set -l path (string replace -r -- '^--[^=]*=' '' "$typed")
            printf '%s\n' "$option"(__fish_complete_path "$path")
        case commands
            __fish_complete_command
        case '*'
            string join \n -- $lines[2..]
    end
end
complete -c PROGRAM -f -a '(__PROGRAM_complete)'
)sh";

std::string offer(const std::string& word, const std::string& meaning, const std::string& typed) {
  return word.starts_with(typed) ? word + "\t" + meaning + "\n" : "";
}

// `prefix` is `--option=`, if the value is in the same word.
std::string values(const Option& option, const std::string& prefix, const std::string& typed) {
  if (option.value == "FILE") return "files\n";
  std::string text = "words\n";
  for (const std::string& value : option.suggestions) text += offer(prefix + value, "", typed);
  return text;
}

}  // namespace

std::string completion_script(const std::string& program, const std::string& shell) {
  for (const auto& [name, script] : {std::pair{"bash", kBash}, {"zsh", kZsh}, {"fish", kFish}}) {
    if (shell != name) continue;
    return absl::StrReplaceAll(script,
                               {{"PROGRAM", program}, {"COMPLETE", std::string(kCompleteWord)}});
  }
  throw Mistake("--completion: expected bash, zsh or fish");
}

std::string completions(const Command& program, Words words) {
  const std::string typed = std::move(words.back());
  words.pop_back();
  const Scan line = scan(program, std::move(words));
  const Command& command = *line.path.back();
  std::string text = "words\n";
  if (line.after_dashes) {
    if (!command.takes_command()) return text;
    return line.after_dashes->empty() ? "commands\n" : "files\n";
  }
  if (line.lacks_value != nullptr) return values(*line.lacks_value, "", typed);
  if (typed.starts_with('-') || (command.verbs.empty() && command.operands.empty())) {
    for (const Option* option : options_of(line.path)) {
      const std::string prefix = option->spelling() + "=";
      if (typed.starts_with(prefix)) return values(*option, prefix, typed);
      text += offer(option->spelling(), option->help, typed);
    }
  } else if (line.mistake.empty() && !command.verbs.empty()) {
    for (const Command& verb : command.verbs) text += offer(verb.name, verb.summary, typed);
    if (!line.has_help_verb) text += offer(std::string(kHelpVerb), "Explain a verb", typed);
  }
  return text;
}

}  // namespace lockbroker::usage
