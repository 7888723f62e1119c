#pragma once

#include <string>
#include <string_view>

#include "common/utf8.h"

namespace lockbroker::detail {

// Spells out whatever could act on a terminal or reorder a line, as \x1b or \u202e.
// The characters of `spared` are left alone.
std::string printable(std::string_view text, std::string_view spared = {});

// As many whole characters of printable(text) as fit in `bytes`.
std::string abridged(std::string_view text, size_t bytes);

// Takes the first character off `text`. A stray byte has `bytes` 0 and is its own value.
CodePoint take(std::string_view& text, std::string_view& spelling);
// Whether printable() leaves it alone.
bool is_safe(CodePoint point);
std::string hex(char32_t value, size_t digits);

}  // namespace lockbroker::detail
