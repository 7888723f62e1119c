#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace lockbroker::usage {

// Reads a duration as both programs take it: `500ms`, `1.5s`, `1h30m`, ISO-8601's `PT1.5S`, or a
// bare number of milliseconds. It may have a sign. The result is rounded away from zero, since zero
// often means "no limit". One beyond a century is read as a century.
std::optional<std::chrono::milliseconds> parse_duration(std::string_view text);

}  // namespace lockbroker::usage
