#include "server/ops/log_line.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/utf8.h"

namespace lockbroker::ops {
namespace {

// C0 and C1 controls, Unicode's line separators, and what reorders the text around it.
bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || code == 0x061C || code == 0x200E ||
         code == 0x200F || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

std::string escape(std::string_view text, bool json) {
  std::string escaped;
  while (!text.empty()) {
    const auto [code, bytes] = detail::first_code_point(text);
    if (bytes == 0) {
      escaped += json ? R"(\\x)" : R"(\x)";
      escaped += fmt::format("{:02x}", static_cast<unsigned char>(text.front()));
    } else if (code == '\n') {
      escaped += R"(\n)";
    } else if (is_control(code)) {
      escaped += fmt::format("\\u{:04x}", static_cast<uint32_t>(code));
    } else {
      if (code == '\\' || (json && code == '"')) escaped += '\\';
      escaped += text.substr(0, bytes);
    }
    text.remove_prefix(std::max<size_t>(bytes, 1));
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
