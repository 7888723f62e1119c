#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace lockctl {

using Millis = std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

// Reads what the broker does, but for a negative duration, and a bare number other than 0: people
// mean that as seconds, and the broker's settings as milliseconds.
std::optional<Millis> parse_duration(std::string_view text);

// At most two units, rounded down: "250ms", "4.2s", "42s", "3m05s", "2h10m", "3d04h".
std::string format_duration(Millis duration);

// Local time, in the manner of strftime.
std::string format_time(std::chrono::system_clock::time_point time, const char* format);

}  // namespace lockctl
