#include "usage/duration.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string>

namespace lockbroker::usage {
namespace {

using absl::string_view;
using Millis = std::chrono::milliseconds;

struct Unit {
  string_view suffix;
  double millis;
};

constexpr double kDay = 86'400'000;
constexpr double kMaxMillis = 36500 * kDay;  // far from overflowing a clock in nanoseconds
constexpr std::array<Unit, 7> kUnits{{{"d", kDay},
                                      {"h", 3'600'000},
                                      {"m", 60'000},
                                      {"s", 1000},
                                      {"ms", 1},
                                      {"us", 1e-3},
                                      {"ns", 1e-6}}};

// Removes a leading signed number.
std::optional<double> consume_number(string_view& text, string_view characters) {
  std::string number(text.substr(0, text.find_first_not_of(characters)));
  text.remove_prefix(number.size());
  std::ranges::replace(number, ',', '.');
  double value = 0;
  return absl::SimpleAtod(number, &value) ? std::optional(value) : std::nullopt;
}

// A whole number of milliseconds, or parts such as `1.5s` and `1h30m`.
std::optional<double> simple_millis(string_view text) {
  const bool negative = absl::ConsumePrefix(&text, "-");
  if (!negative) absl::ConsumePrefix(&text, "+");
  const bool bare = std::ranges::all_of(text, absl::ascii_isdigit);
  double sum = 0;
  do {
    const std::optional<double> number = consume_number(text, "0123456789.");
    const string_view suffix = text.substr(0, text.find_first_of("0123456789."));
    const auto* unit = std::ranges::find(kUnits, bare ? "ms" : suffix, &Unit::suffix);
    if (!number || unit == kUnits.end()) return std::nullopt;
    sum += *number * unit->millis;
    text.remove_prefix(suffix.size());
  } while (!text.empty());
  return negative ? -sum : sum;
}

// Sums parts such as `1m30s`, in the order of `units`. Only seconds may have a fraction.
std::optional<double> sum_parts(string_view text, std::span<const Unit> units) {
  double sum = 0;
  for (const Unit& unit : units) {
    string_view rest = text;
    const auto number =
        consume_number(rest, unit.suffix == "s" ? "+-0123456789.," : "+-0123456789");
    if (number && absl::ConsumePrefix(&rest, unit.suffix)) {
      sum += *number * unit.millis;
      text = rest;
    }
  }
  return text.empty() ? std::optional(sum) : std::nullopt;
}

// ISO-8601, as java.time.Duration reads it: P1DT2H3M4.5S.
std::optional<double> iso_millis(string_view text) {
  const bool negative = absl::ConsumePrefix(&text, "-");
  if (!negative) absl::ConsumePrefix(&text, "+");
  if (!absl::ConsumePrefix(&text, "p") || text.empty() || absl::EndsWith(text, "t"))
    return std::nullopt;
  const size_t t = text.find('t');
  const auto days = sum_parts(text.substr(0, t), std::span(kUnits).first(1));
  const auto time =
      sum_parts(t == string_view::npos ? "" : text.substr(t + 1), std::span(kUnits).subspan(1, 3));
  if (!days || !time) return std::nullopt;
  return (negative ? -1 : 1) * (*days + *time);
}

}  // namespace

std::optional<Millis> parse_duration(std::string_view text) {
  const std::string word = absl::AsciiStrToLower(std::string(text));
  std::optional<double> millis = simple_millis(word);
  if (!millis) millis = iso_millis(word);
  if (!millis || std::isnan(*millis)) return std::nullopt;
  const std::chrono::nanoseconds exact(std::llround(std::min(std::abs(*millis), kMaxMillis) * 1e6));
  const Millis length = *millis == std::floor(*millis) ? std::chrono::round<Millis>(exact)
                                                       : std::chrono::ceil<Millis>(exact);
  return *millis < 0 ? -length : length;
}

}  // namespace lockbroker::usage
