#include "usage/spelling.h"

#include <algorithm>
#include <cctype>

namespace lockbroker::usage {
namespace {

constexpr size_t kShortestBeginning = 3;

bool same_letter(char a, char b) {
  return std::tolower(static_cast<unsigned char>(a)) == std::tolower(static_cast<unsigned char>(b));
}

}  // namespace

bool within(std::string_view a, std::string_view b, size_t slips) {
  const auto common = std::ranges::mismatch(a, b, same_letter).in1 - a.begin();
  a.remove_prefix(common);
  b.remove_prefix(common);
  if (a.empty() || b.empty()) return a.size() + b.size() <= slips;
  if (slips-- == 0) return false;
  const bool swapped =
      a.size() > 1 && b.size() > 1 && same_letter(a[0], b[1]) && same_letter(a[1], b[0]);
  return within(a.substr(1), b, slips) || within(a, b.substr(1), slips) ||
         within(a.substr(1), b.substr(1), slips) ||
         (swapped && within(a.substr(2), b.substr(2), slips));
}

std::optional<std::string> likely_meant(std::string_view typed,
                                        const std::vector<std::string>& known) {
  for (const std::string& word : known) {
    const bool begins = typed.size() >= kShortestBeginning && word.starts_with(typed);
    if (begins || within(typed, word, 1)) return word;
  }
  // Two slips turn any short word into another.
  for (const std::string& word : known) {
    if (word.size() > 4 && within(typed, word, 2)) return word;
  }
  return std::nullopt;
}

}  // namespace lockbroker::usage
