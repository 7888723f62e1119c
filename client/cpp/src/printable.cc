#include "client/cpp/src/printable.h"

#include <algorithm>

namespace lockbroker::detail {

CodePoint take(std::string_view& text, std::string_view& spelling) {
  CodePoint point = first_code_point(text);
  if (point.bytes == 0) point.value = static_cast<unsigned char>(text.front());
  spelling = text.substr(0, std::max<size_t>(point.bytes, 1));
  text.remove_prefix(spelling.size());
  return point;
}

bool is_safe(CodePoint point) {
  const char32_t c = point.value;
  const bool control = c < 0x20 || (c >= 0x7F && c <= 0x9F);
  const bool breaks_or_reorders = c == 0x061C || c == 0x200E || c == 0x200F ||
                                  (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
  return point.bytes > 0 && !control && !breaks_or_reorders;
}

std::string hex(char32_t value, size_t digits) {
  std::string text(digits, '0');
  for (; digits > 0; value >>= 4U) text[--digits] = "0123456789abcdef"[value & 0xFU];
  return text;
}

std::string printable(std::string_view text, std::string_view spared) {
  std::string safe;
  for (std::string_view spelling; !text.empty();) {
    const CodePoint point = take(text, spelling);
    if (is_safe(point) || spared.find(spelling) != std::string_view::npos) {
      safe += spelling;
    } else {
      safe += point.bytes > 1 ? "\\u" + hex(point.value, 4) : "\\x" + hex(point.value, 2);
    }
  }
  return safe;
}

std::string abridged(std::string_view text, size_t bytes) {
  constexpr size_t kLongestCharacter = 4;
  std::string safe = printable(text.substr(0, bytes + kLongestCharacter));
  if (safe.size() > bytes) safe.resize(bytes);
  while (!is_utf8(safe)) safe.pop_back();
  return safe;
}

}  // namespace lockbroker::detail
