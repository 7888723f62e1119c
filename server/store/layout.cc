#include "server/store/layout.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include "server/base/bytes.h"
#include "server/store/ids.h"

namespace lockbroker::store {

Layout::Layout(int database, std::string_view broker_id)
    : channel_prefix_(fmt::format("lockbroker:{}:{}:", kLayoutVersion, database)) {
  absl::WebSafeBase64Escape({random_id().data(), 6}).copy(instance_.data(), instance_.size());
  put<2>(broker_name_, broker_id.size());
  broker_name_ += broker_id;
}

// Without a version, so that every release finds it and can read the version from it.
std::string Layout::record_key(std::string_view tag, std::string_view cluster_id) {
  return tag.empty() ? "lockbroker:master"
                     : fmt::format("lockbroker:master:{{{}}}:{}", tag, cluster_id);
}

std::string Layout::counter_key(std::string_view tag) {
  std::string key = "lockbroker:1:fence";
  if (!tag.empty()) key.append(":{").append(tag).append("}");
  return key;
}

std::string Layout::register_key(std::string_view tag) {
  return fmt::format("lockbroker:1:register:{{{}}}", tag);
}

std::string Layout::copy_prefix(std::string_view tag) {
  return fmt::format("lockbroker:1:copy:{{{}}}", tag);
}

std::string Layout::turn_key(std::string_view tag, std::string_view key) {
  return fmt::format("lockbroker:1:turn:{{{}}}{}", tag, key);
}

std::string Layout::absent_key(std::string_view tag, std::string_view key) {
  return fmt::format("lockbroker:1:absent:{{{}}}{}", tag, key);
}

std::string Layout::stale_key(std::string_view tag, std::string_view key) {
  return fmt::format("lockbroker:1:stale:{{{}}}{}", tag, key);
}

std::string_view Layout::cache_key_of(std::string_view key) {
  if (!key.starts_with(kReservedPrefix)) return key;
  const size_t tag_end = key.find('}');
  if (tag_end == std::string_view::npos) return {};
  for (const char* start :
       {"lockbroker:1:turn:{", "lockbroker:1:absent:{", "lockbroker:1:stale:{"}) {
    const std::string_view rest = key.substr(tag_end + 1);
    if (key.starts_with(start) && !rest.starts_with(kReservedPrefix)) return rest;
  }
  return {};
}

std::string Layout::redisson_channel(std::string_view base, std::string_view key) {
  return key.find('{') == std::string_view::npos ? fmt::format("{}:{{{}}}", base, key)
                                                 : fmt::format("{}:{}", base, key);
}

std::string Layout::watch_channel(std::string_view tag, std::string_view key) const {
  return fmt::format("{}watch:{{{}}}{}", channel_prefix_, tag, key);
}

void for_each_notice(std::string_view notices, const std::function<void(Notice, Serial)>& visit) {
  for (ByteReader reader(notices); reader.left() > kSerialBytes;) {
    const auto notice = static_cast<Notice>(reader.number<1>());
    visit(notice, reader.number<kSerialBytes>());
  }
}

}  // namespace lockbroker::store
