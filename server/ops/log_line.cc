#include "server/ops/log_line.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <array>
#include <bit>
#include <optional>

namespace lockbroker::ops {
namespace {

struct Character {
  char32_t code;
  size_t bytes;
};

// The first character of `text`, unless it is malformed, overlong or a surrogate.
std::optional<Character> decode(std::string_view text) {
  static constexpr std::array<char32_t, 5> kLeastOfLength{0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return Character{lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return std::nullopt;

  char32_t code = lead & (0x7FU >> bytes);
  for (const unsigned char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return std::nullopt;
    code = (code << 6) | (next & 0x3F);
  }
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeastOfLength[bytes] || code > 0x10FFFF || surrogate) return std::nullopt;
  return Character{code, bytes};
}

// C0 and C1 controls, Unicode's line separators, and what reorders the text around it.
bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || code == 0x061C || code == 0x200E ||
         code == 0x200F || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

std::string escape(std::string_view text, bool json) {
  std::string escaped;
  while (!text.empty()) {
    const std::optional<Character> character = decode(text);
    if (!character) {
      escaped += json ? R"(\\x)" : R"(\x)";
      escaped += fmt::format("{:02x}", static_cast<unsigned char>(text.front()));
    } else if (character->code == '\n') {
      escaped += R"(\n)";
    } else if (is_control(character->code)) {
      escaped += fmt::format("\\u{:04x}", static_cast<uint32_t>(character->code));
    } else {
      if (character->code == '\\' || (json && character->code == '"')) escaped += '\\';
      escaped += text.substr(0, character->bytes);
    }
    text.remove_prefix(character ? character->bytes : 1);
  }
  return escaped;
}

std::string json_fields(const LogFields& fields) {
  std::string json = fmt::format(R"(,"name":"{}")", escape(fields.name, /*json=*/true));
  if (fields.fence != 0) json += fmt::format(R"(,"fence":{})", fields.fence);
  if (!fields.cause.empty()) {
    json += fmt::format(R"(,"cause":"{}")", escape(fields.cause, /*json=*/true));
  }
  return json;
}

std::string timestamp(std::chrono::system_clock::time_point time) {
  const auto millis = time.time_since_epoch() / std::chrono::milliseconds(1) % 1000;
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(time), millis);
}

}  // namespace

std::string text_line(const LogEntry& entry) {
  return fmt::format("{} {} {}\n", timestamp(entry.time), entry.level,
                     escape(entry.message, /*json=*/false));
}

std::string json_line(const LogEntry& entry) {
  return fmt::format(R"({{"time":"{}","level":"{}","message":"{}"{}}})"
                     "\n",
                     timestamp(entry.time), entry.level, escape(entry.message, /*json=*/true),
                     entry.fields != nullptr ? json_fields(*entry.fields) : "");
}

}  // namespace lockbroker::ops
