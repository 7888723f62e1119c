#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "server/api/commands.h"
#include "server/store/layout.h"

namespace lockbroker::api {

inline constexpr Millis kShortestLease{10};

// Reads the fields of one request. The first fault is kept, and later reads give harmless values.
class Fields {
 public:
  explicit Fields(const Reading& reading) : reading_(reading), limits_(reading.settings.limits) {}

  void require(bool holds, std::string_view field, std::string_view complaint) {
    if (!holds && !fault_)
      fault_ = core::Failed{Refusal::kMalformed, fmt::format("{} {}", field, complaint)};
  }

  void bound(size_t size, size_t limit, std::string_view field, std::string_view setting) {
    if (size <= limit || fault_) return;
    fault_ = core::Failed{Refusal::kLimit,
                          fmt::format("{} is over its limit: {}, where lockbroker.limits.{} is {}",
                                      field, size, setting, limit)};
  }

  std::string_view name(std::string_view text, std::string_view field) {
    bound(text.size(), limits_.name_bytes, field, "name-bytes");
    return text;
  }

  std::string_view label(std::string_view text, std::string_view field) {
    bound(text.size(), limits_.label_bytes, field, "label-bytes");
    return text;
  }

  Key key(std::string_view prefix, const std::string& text, std::string_view field) {
    require(!name(text, field).empty(), field, "is empty");
    if (fault_) return {};
    Key key = prefix.empty() ? Key(text) : Key(std::string(prefix) + text);
    require(!text.starts_with(store::kReservedPrefix) &&
                !key.text().starts_with(store::kReservedPrefix),
            field, "begins with \"lockbroker:\", which is reserved");
    return key;
  }

  Key lock_key(const std::string& text, std::string_view field) {
    return key(reading_.settings.key_prefix, text, field);
  }

  std::string cache_key(const std::string& text) {
    return std::string(key("", text, "key").text());
  }

  Millis span(int64_t ms, std::string_view field) {
    require(ms >= 0, field, "is negative");
    return Millis(std::max<int64_t>(ms, 0));
  }

  Millis keep(int32_t ms, std::string_view field) {
    const Millis length = span(ms, field);
    bound(length.count(), limits_.lease.count(), field, "lease");
    return length;
  }

  Millis lease(int32_t ms) {
    require(ms != -1, "lease_ms", "is -1; for a lock that is renewed for you, use Hold or Session");
    require(ms <= 0 || ms >= kShortestLease.count(), "lease_ms", "is below 10");
    return ms == 0 ? reading_.settings.lease : keep(ms, "lease_ms");
  }

  Time deadline(int64_t wait_ms, Millis age) {
    require(wait_ms >= -1, "wait_ms", "is negative, and not -1");
    return wait_ms < 0 ? Time::max() : reading_.now + Millis(wait_ms) - age;
  }

  std::optional<core::Token> token(const std::string& text, bool required) {
    require(!text.empty() || !required, "token", "is empty");
    if (text.empty()) return std::nullopt;
    auto token = core::decode_token(text);
    require(token.has_value(), "token", "is not one that a broker gave out");
    if (token) bound(token->members.size(), limits_.names, "token", "names");
    return token;
  }

  [[nodiscard]] std::optional<core::Failed>& fault() { return fault_; }
  [[nodiscard]] core::Command or_fault(core::Command command) {
    if (fault_) return std::move(*fault_);
    return command;
  }

 private:
  const Reading& reading_;
  const config::Limits& limits_;
  std::optional<core::Failed> fault_;
};

}  // namespace lockbroker::api
