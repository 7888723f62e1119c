#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "client/cpp/src/printable.h"

namespace lockctl {

using lockbroker::detail::printable;

// How many columns printable text takes.
size_t display_width(std::string_view text);
// Printable text, cut to `columns` with an ellipsis.
std::string clip(std::string_view text, size_t columns);

// Aligns cells, which it makes printable, in columns two spaces apart.
using Row = std::vector<std::string>;
std::string format_table(std::vector<Row> rows);

// One JSON object on one line, as safe on a terminal as printable text.
class JsonObject {
 public:
  JsonObject& text(std::string_view key, std::string_view value);
  JsonObject& number(std::string_view key, int64_t value);
  JsonObject& flag(std::string_view key, bool value);
  JsonObject& object(std::string_view key, const JsonObject& value);
  JsonObject& list(std::string_view key, const std::vector<JsonObject>& values);
  [[nodiscard]] std::string str() const { return "{" + members_ + "}"; }

 private:
  JsonObject& member(std::string_view key, std::string_view json);

  std::string members_;
};

}  // namespace lockctl
