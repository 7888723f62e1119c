#include "server/config/java_properties.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <string_view>
#include <utility>

namespace lockbroker::config {
namespace {

using std::string_view;

constexpr string_view kBlanks = " \t\f";

string_view without_leading_blanks(string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

bool is_continued(string_view line) {
  return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
}

bool is_separator(string_view line) {
  return (line.starts_with("#---") || line.starts_with("!---")) &&
         without_leading_blanks(line.substr(4)).empty();
}

void append_utf8(char32_t code, std::string& text) {
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(tail == 0 ? code : (0xFF80U >> tail) | (code >> (6 * tail)));
  for (int rest = tail - 1; rest >= 0; --rest) {
    text += static_cast<char>(0x80 | ((code >> (6 * rest)) & 0x3F));
  }
}

// Removes one character or escape from `text`, and returns it as a UTF-16 unit.
char16_t take_unit(string_view& text, const std::string& origin) {
  const auto take_byte = [&text] {
    const auto byte = static_cast<unsigned char>(text.front());
    text.remove_prefix(1);
    return byte;
  };
  const unsigned char first = take_byte();
  if (first != '\\' || text.empty()) return first;
  const unsigned char escaped = take_byte();
  if (escaped != 'u') {
    const size_t control = string_view("tnrf").find(static_cast<char>(escaped));
    return control == string_view::npos ? escaped : u"\t\n\r\f"[control];
  }
  const string_view digits = text.substr(0, 4);
  uint16_t unit = 0;
  if (std::from_chars(digits.begin(), digits.end(), unit, 16).ptr - digits.begin() != 4) {
    fail_at(origin, R"(\u needs four hexadecimal digits; write a backslash as \\)");
  }
  text.remove_prefix(4);
  return unit;
}

std::string unescaped(string_view text, const std::string& origin) {
  std::string result;
  while (!text.empty()) {
    char32_t code = take_unit(text, origin);
    if (code >> 10 == 0xD800 >> 10 && text.starts_with("\\u")) {
      code = 0x10000 + ((code & 0x3FF) << 10) + (take_unit(text, origin) & 0x3FF);
    }
    append_utf8(code, result);
  }
  return result;
}

// Such text is no longer what its author meant once it is read as ISO-8859-1.
bool has_utf8(string_view text) {
  return std::ranges::adjacent_find(text, [](unsigned char lead, unsigned char next) {
           return lead >= 0xC2 && (next & 0xC0) == 0x80;
         }) != text.end();
}

// The key ends at the first `=`, `:` or blank that is not escaped.
Property parse_line(string_view line, const std::string& origin) {
  size_t end = 0;
  while (end < line.size() && string_view("=: \t\f").find(line[end]) == string_view::npos) {
    end += line[end] == '\\' ? 2 : 1;
  }
  string_view value = without_leading_blanks(line.substr(std::min(end, line.size())));
  if (value.starts_with('=') || value.starts_with(':')) {
    value = without_leading_blanks(value.substr(1));
  }
  string_view name = line.substr(0, end);
  if (name.ends_with("[]")) name.remove_suffix(2);  // a list, with commas
  return {.name = unescaped(name, origin),
          .value = unescaped(value, origin),
          .origin = origin,
          .defect = has_utf8(value) ? R"(has UTF-8, which Spring garbles here; use \uXXXX, or YAML)"
                                    : ""};
}

}  // namespace

std::vector<Layer> parse_java_properties(const std::string& text, const std::string& source,
                                         Budget& budget) {
  if (text.find('\0') != std::string::npos) {
    fail_at(source, "this looks like UTF-16, which Spring does not read here; save it as ASCII");
  }
  // Spring takes the mark and the `#` for part of a key, and then drops what no key may have.
  if (text.starts_with("\uFEFF#spring.") || text.starts_with("\uFEFF!spring.")) {
    fail_at(source + ":1",
            "after a byte-order mark, Spring reads this comment as a setting; delete the line");
  }
  const std::string plain = absl::StrReplaceAll(text.substr(text.starts_with("\uFEFF") ? 3 : 0),
                                                {{"\r\n", "\n"}, {"\r", "\n"}});
  const std::vector<std::string> lines = absl::StrSplit(plain, '\n');

  // By name as typed, since the last of the lines that repeat a key counts.
  std::vector<std::map<std::string, Property>> documents(1);
  char comment_above = 0;
  for (size_t index = 0; index < lines.size(); ++index) {
    std::string line(without_leading_blanks(lines[index]));
    if (index > 0 && is_separator(lines[index - 1]) && lines[index - 1].size() > 4 &&
        !line.empty() && (line != lines[index] || is_separator(line))) {
      fail_at(absl::StrCat(source, ":", index),
              "the blanks at the end of this line make Spring misread the next; remove them");
    }
    if (line.starts_with('#') || line.starts_with('!')) {
      // Dashes next to a comment are only a part of it.
      if (is_separator(lines[index]) && comment_above != line.front()) {
        if (!documents.back().empty()) documents.emplace_back();
      } else {
        if (documents.back().empty() && documents.size() > 1) documents.pop_back();
        comment_above = line.front();
      }
      continue;
    }
    comment_above = 0;
    if (line.empty()) continue;
    const std::string origin = absl::StrCat(source, ":", index + 1);
    while (is_continued(lines[index])) {
      line.pop_back();
      if (index + 1 == lines.size()) break;
      line += without_leading_blanks(lines[++index]);
    }
    if (!budget.spend(2 * line.size() + origin.size())) fail_at(origin, "there are too many keys");
    Property property = parse_line(line, origin);
    if (!property.name.empty()) documents.back()[property.name] = property;
  }

  std::vector<Layer> layers;
  for (auto& document : documents) {
    Layer& layer = layers.emplace_back();
    for (auto& [name, property] : document) layer.add(std::move(property));
  }
  return layers;
}

}  // namespace lockbroker::config
