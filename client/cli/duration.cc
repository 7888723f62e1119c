#include "client/cli/duration.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace lockctl {
namespace {

using namespace std::chrono_literals;

struct Unit {
  std::string_view name;
  Millis length;
};

// "ms" comes before "m", which is its prefix.
constexpr std::array<Unit, 5> kUnits{{{"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"h", 1h}, {"d", 24h}}};
constexpr Millis kLongest = 24h * 365 * 100;

}  // namespace

std::optional<Millis> parse_duration(std::string_view text) {
  if (text == "0") return 0ms;
  double total = 0;
  do {
    if (text.empty() || text.front() < '0' || text.front() > '9') return std::nullopt;
    double count = 0;
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed);
    text.remove_prefix(static_cast<size_t>(end - text.data()));
    const auto* unit =
        std::ranges::find_if(kUnits, [&](const Unit& u) { return text.starts_with(u.name); });
    if (error != std::errc() || unit == kUnits.end()) return std::nullopt;
    text.remove_prefix(unit->name.size());
    total += count * static_cast<double>(unit->length.count());
  } while (!text.empty());
  if (total > static_cast<double>(kLongest.count())) return std::nullopt;
  // Zero often means "no limit", which a very short duration must not become.
  return Millis(total > 0 ? std::max(1LL, std::llround(total)) : 0);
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

}  // namespace lockctl
