#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace lockbroker::store {

// A server's answer to INFO, or to a part of it. Managed services leave fields out.
class MasterInfo {
 public:
  // All that a gate reads while its master stays the same.
  static constexpr std::array<std::string_view, 11> kWatched{"run_id",
                                                             "role",
                                                             "master_replid",
                                                             "master_replid2",
                                                             "redis_version",
                                                             "cluster_enabled",
                                                             "maxmemory",
                                                             "maxmemory_policy",
                                                             "evicted_keys",
                                                             "pubsub_channels",
                                                             "pubsubshard_channels"};

  explicit MasterInfo(std::string_view text) : text_(text) {}

  // Empty, or 0, if the field is not there.
  [[nodiscard]] std::string_view text(std::string_view field) const;
  [[nodiscard]] int64_t number(std::string_view field) const;

  [[nodiscard]] std::string_view run_id() const { return text("run_id"); }
  [[nodiscard]] std::string_view replid() const { return text("master_replid"); }
  [[nodiscard]] std::string_view evicted_keys() const { return text("evicted_keys"); }
  [[nodiscard]] bool is_master() const { return text("role") == "master"; }
  // Whether its data has only ever been its own. Its replid changes even so, when it gains a
  // replica.
  [[nodiscard]] bool never_promoted() const;
  // These two are also true if INFO does not show otherwise.
  [[nodiscard]] bool may_evict() const;
  [[nodiscard]] bool may_evict_keys_without_ttl() const;

 private:
  std::string_view text_;
};

}  // namespace lockbroker::store
