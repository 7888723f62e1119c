#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "server/redis/slot.h"
#include "server/store/op.h"

namespace lockbroker::store {

// No client may name a key that begins with this.
inline constexpr std::string_view kReservedPrefix = "lockbroker:";
inline constexpr int64_t kLayoutVersion = 1;

// A ticket is an instance and a serial: where Redis sends the notices of a hold or a load.
inline constexpr size_t kInstanceBytes = 8;
inline constexpr size_t kSerialBytes = 6;

// The names of our own keys and channels, for one broker process on one Redis.
// A `tag` is the hash tag of a Cluster slot, and empty outside Cluster.
class Layout {
 public:
  static constexpr std::string_view kIndexKey = "lockbroker:1:{index}";
  static constexpr std::string_view kUnpublishedKey = "lockbroker:1:{index}:unpublished";

  Layout(int database, std::string_view broker_id);

  [[nodiscard]] static std::string record_key(std::string_view tag, std::string_view cluster_id);
  [[nodiscard]] static std::string counter_key(std::string_view tag);
  [[nodiscard]] static std::string register_key(std::string_view tag);
  // A lock's copy is this and its key. The prefix alone is never a key.
  [[nodiscard]] static std::string copy_prefix(std::string_view tag);
  [[nodiscard]] static std::string turn_key(std::string_view tag, std::string_view key);
  [[nodiscard]] static std::string absent_key(std::string_view tag, std::string_view key);
  [[nodiscard]] static std::string stale_key(std::string_view tag, std::string_view key);
  // The cache key that a key in Redis is, or that one of the last three is for. Else it is empty.
  [[nodiscard]] static std::string_view cache_key_of(std::string_view key);
  [[nodiscard]] static std::string redisson_channel(std::string_view base, std::string_view key);

  [[nodiscard]] const std::string& channel_prefix() const { return channel_prefix_; }
  [[nodiscard]] std::string watch_channel(std::string_view tag, std::string_view key) const;
  [[nodiscard]] std::string index_channel() const { return channel_prefix_ + "{index}"; }
  // Random characters that tell this process from every other.
  [[nodiscard]] std::string_view instance() const { return {instance_.data(), instance_.size()}; }
  // The `id` setting, after its length.
  [[nodiscard]] const std::string& broker_name() const { return broker_name_; }

 private:
  std::string channel_prefix_;
  std::array<char, kInstanceBytes> instance_{};
  std::string broker_name_;
};

void for_each_notice(std::string_view notices, const std::function<void(Notice, Serial)>& visit);

}  // namespace lockbroker::store
