#include "usage/scan.h"

#include <absl/strings/ascii.h>
#include <getopt.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <span>

#include "usage/spelling.h"

namespace lockbroker::usage {
namespace {

// getopt_long's code for the first option that has no letter.
constexpr int kFirstCode = 256;

// A word up to its first odd character. The rest, such as a URL, may hold a password.
std::string stem(const std::string& word) {
  return {word.begin(), std::ranges::find_if_not(word, [](char c) {
            return absl::ascii_isalnum(c) || c == '-' || c == '_';
          })};
}

std::string bare_name(const std::string& word) {
  const std::string name = stem(word);
  return name.substr(std::min(name.find_first_not_of('-'), name.size()));
}

std::string suggestion(const Path& path, const std::string& word) {
  std::map<std::string, std::string> meanings;
  if (!word.starts_with('-') && !path.back()->verbs.empty()) {
    meanings.emplace(kHelpVerb, full_name(path) + " " + std::string(kHelpVerb));
    for (const Command& verb : path.back()->verbs) {
      meanings[verb.name] = full_name(with(path, verb));
      for (const Command& inner : verb.verbs) {
        meanings.emplace(inner.name, full_name(with(with(path, verb), inner)));
      }
    }
  }
  for (const Option* option : options_of(path)) meanings.emplace(option->name, option->spelling());
  const auto known = std::views::keys(meanings);
  const auto meant = likely_meant(bare_name(word), {known.begin(), known.end()});
  if (meant) return "; did you mean `" + meanings[*meant] + "`?";
  return path.back()->verbs.empty() ? "" : "; the verb comes before its names and its own options";
}

std::string unknown(const Path& path, const std::string& kind, const std::string& word) {
  const std::string shown = stem(word);
  const bool whole = shown == word || word[shown.size()] == '=';
  return kind + " " + shown + (whole ? "" : "...") + suggestion(path, word);
}

// The options of a path, in getopt_long's form.
struct Table {
  explicit Table(const Path& path) {
    for (const Option* each : options_of(path)) {
      const bool is_flag = each->value.empty();
      const int code = each->letter != 0 ? each->letter : kFirstCode + int(names.size());
      if (each->letter != 0) letters.append(1, each->letter).append(is_flag ? "" : ":");
      names.push_back({each->name.c_str(), is_flag ? no_argument : required_argument, {}, code});
      by_code[code] = each;
    }
    names.push_back({});
  }

  // The option that `word` means, given what getopt_long made of it. That would also take a part
  // of a name, and would read `-address` as `-a ddress`.
  [[nodiscard]] const Option* find(int code, const std::string& word) const {
    const auto found = by_code.find(code);
    if (found == by_code.end()) return nullptr;
    const auto is_spelt = [&](const auto& entry) { return entry.second->name == bare_name(word); };
    const bool exact =
        word.starts_with("--") ? is_spelt(*found) : std::ranges::none_of(by_code, is_spelt);
    return exact ? found->second : nullptr;
  }

  [[nodiscard]] bool is_option(const std::string& word) const {
    return word.starts_with("--") ||
           (word.size() == 2 && word[0] == '-' && by_code.contains(word[1]));
  }

  std::string letters = "+:";  // stop at an operand, and print nothing
  std::vector<option> names;
  std::map<int, const Option*> by_code;
};

// Reads the options that `words` begins with, and returns how many words they are.
size_t read_options(std::span<std::string> words, Scan& scan) {
  const Table table(scan.path);
  std::vector<char*> argv{const_cast<char*>("")};
  for (std::string& word : words) argv.push_back(word.data());
  const int count = static_cast<int>(argv.size());
  argv.push_back(nullptr);
  for (optind = 0;;) {
    const int at = std::max(optind, 1);
    const int code = getopt_long(count, argv.data(), table.letters.c_str(), table.names.data(), {});
    if (code == -1) return static_cast<size_t>(optind - 1);
    const Option* option = table.find(code == '?' || code == ':' ? optopt : code, argv[at]);
    if (option == nullptr) throw Mistake(unknown(scan.path, "unknown option", argv[at]));
    const std::string name = option->spelling();
    if (code == '?') throw Mistake(name + " takes no value");
    if (code == ':') {
      scan.lacks_value = option;
      throw Mistake(name + " needs a value");
    }
    const std::string value = option->value.empty() ? "" : optarg;
    // In `--reason --help`, the reason is missing: the second option is not its value.
    if (optind == at + 2 && table.is_option(value)) {
      throw Mistake(name + " needs a value; if that is " + stem(value) + ", write " + name + "=" +
                    stem(value));
    }
    // In `--shared false`, the second word would be taken for a name.
    const std::string next = optind > at && optind < count ? argv[optind] : "";
    if (option->value.empty() && (next == "true" || next == "false")) {
      throw Mistake(name + " takes no value; a name such as " + next + " goes before it");
    }
    scan.options.emplace_back(option, value);
  }
}

void read_word(const std::string& word, Scan& scan) {
  const Command& command = *scan.path.back();
  if (command.verbs.empty()) {
    if (command.operands.empty() && word != kHelpVerb) {
      throw Mistake(unknown(scan.path, "unexpected word", word));
    }
    scan.operands.push_back(word);
  } else if (word == kHelpVerb) {
    scan.has_help_verb = true;
  } else {
    const auto verb = std::ranges::find(command.verbs, word, &Command::name);
    if (verb == command.verbs.end()) throw Mistake(unknown(scan.path, "unknown verb", word));
    scan.path.push_back(&*verb);
  }
}

}  // namespace

Scan scan(const Command& program, Words words) {
  Scan result{.path = {&program}};
  if (const auto dashes = std::ranges::find(words, "--"); dashes != words.end()) {
    result.after_dashes.emplace(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  try {
    for (size_t at = 0; at < words.size(); ++at) {
      at += read_options(std::span(words).subspan(at), result);
      if (at < words.size()) read_word(words[at], result);
    }
  } catch (const Mistake& mistake) {
    result.mistake = mistake.what();
  }
  return result;
}

}  // namespace lockbroker::usage
