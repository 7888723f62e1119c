#include "client/cli/duration.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <ctime>

#include "usage/duration.h"

namespace lockctl {
namespace {

using namespace std::chrono_literals;

struct Unit {
  std::string_view name;
  Millis length;
};

constexpr std::array<Unit, 5> kUnits{{{"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"h", 1h}, {"d", 24h}}};

}  // namespace

std::optional<Millis> parse_duration(std::string_view text) {
  const auto duration = lockbroker::usage::parse_duration(text);
  if (!duration || *duration < 0ms) return std::nullopt;
  const bool has_unit = std::isalpha(static_cast<unsigned char>(text.back())) != 0;
  return has_unit || *duration == 0ms ? duration : std::nullopt;
}

std::string format_duration(Millis duration) {
  if (duration < 1s) return std::to_string(std::max(duration, 0ms).count()) + "ms";
  if (duration < 1min) {
    const auto tenths = duration < 10s ? duration % 1s / 100ms : 0;
    return std::to_string(duration / 1s) + (tenths > 0 ? "." + std::to_string(tenths) : "") + "s";
  }
  size_t index = kUnits.size() - 1;
  while (duration < kUnits.at(index).length) --index;
  const Unit& major = kUnits.at(index);
  const Unit& minor = kUnits.at(index - 1);
  std::string text = std::to_string(duration / major.length).append(major.name);
  const auto rest = duration % major.length / minor.length;
  if (rest > 0) text.append(rest < 10 ? "0" : "").append(std::to_string(rest)).append(minor.name);
  return text;
}

std::string format_time(std::chrono::system_clock::time_point time, const char* format) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm local{};
  std::array<char, 64> text{};
  std::strftime(text.data(), text.size(), format, localtime_r(&seconds, &local));
  return text.data();
}

}  // namespace lockctl
