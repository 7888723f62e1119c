#include "client/cli/text.h"

#include <algorithm>
#include <clocale>
#include <cwchar>
#include <utility>

namespace lockctl {
namespace {

using lockbroker::detail::CodePoint;
using lockbroker::detail::hex;
using lockbroker::detail::is_safe;
using lockbroker::detail::take;

size_t columns_of(char32_t c) {
  if (c < 0x80) return 1;
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = uselocale(utf8);
  const int width = wcwidth(static_cast<wchar_t>(c));
  uselocale(previous);
  return width < 0 ? 1 : static_cast<size_t>(width);
}

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (std::string_view spelling; !text.empty();) {
    const CodePoint point = take(text, spelling);
    if (point.value == '"' || point.value == '\\') json += '\\';
    json += is_safe(point) ? std::string(spelling) : "\\u" + hex(point.value, 4);
  }
  return json + '"';
}

}  // namespace

size_t display_width(std::string_view text) {
  size_t width = 0;
  for (std::string_view spelling; !text.empty();) width += columns_of(take(text, spelling).value);
  return width;
}

std::string clip(std::string_view text, size_t columns) {
  if (display_width(text) <= columns) return std::string(text);
  std::string start;
  std::string_view spelling;
  for (size_t width = 0; (width += columns_of(take(text, spelling).value)) < columns;) {
    start += spelling;
  }
  return start + "…";
}

std::string format_table(std::vector<Row> rows) {
  std::vector<size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], display_width(row[column]));
    }
  }
  std::string table;
  for (const Row& row : rows) {
    size_t padding = 0;
    for (size_t column = 0; column < row.size(); ++column) {
      if (!row[column].empty()) table.append(std::exchange(padding, 0), ' ').append(row[column]);
      padding += widths[column] - display_width(row[column]) + 2;
    }
    table += '\n';
  }
  return table;
}

JsonObject& JsonObject::text(std::string_view key, std::string_view value) {
  return member(key, json_string(value));
}

JsonObject& JsonObject::number(std::string_view key, int64_t value) {
  return member(key, std::to_string(value));
}

JsonObject& JsonObject::flag(std::string_view key, bool value) {
  return member(key, value ? "true" : "false");
}

JsonObject& JsonObject::object(std::string_view key, const JsonObject& value) {
  return member(key, value.str());
}

JsonObject& JsonObject::list(std::string_view key, const std::vector<JsonObject>& values) {
  std::string items;
  for (const JsonObject& value : values) items.append(items.empty() ? "" : ",").append(value.str());
  return member(key, "[" + items + "]");
}

JsonObject& JsonObject::member(std::string_view key, std::string_view json) {
  members_.append(members_.empty() ? "" : ",").append(json_string(key)).append(":").append(json);
  return *this;
}

}  // namespace lockctl
