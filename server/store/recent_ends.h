#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "server/store/op.h"

namespace lockbroker::store {

// The long holds that are known to have ended lately, so that none is put back after a loss of
// data.
// The nodes of a Redlock share one, since a node that is down misses a release.
class RecentEnds {
 public:
  // Longer than a failover takes with stock timers, and than a broker remembers a hold unchecked.
  explicit RecentEnds(Millis lease) : memory_(std::max(Millis(120'000), 6 * lease)) {}

  [[nodiscard]] Duration memory() const { return memory_; }

  void add(const Id& id, Fence fence, Time now) {
    while (!order_.empty() && (order_.size() >= kMostKnown || order_.front().first < now)) {
      fences_.erase(order_.front().second);
      order_.pop_front();
    }
    const auto [entry, fresh] = fences_.try_emplace(id, fence);
    entry->second = std::max(entry->second, fence);
    if (fresh) order_.emplace_back(now + memory_, id);
  }

  // A request_id can give the id to a later hold, which has a higher fence.
  [[nodiscard]] bool contains(const Id& id, Fence fence) const {
    const auto found = fences_.find(id);
    return found != fences_.end() && fence <= found->second;
  }

 private:
  static constexpr size_t kMostKnown = 65'536;

  Duration memory_;
  absl::flat_hash_map<Id, Fence> fences_;
  std::deque<std::pair<Time, Id>> order_;
};

}  // namespace lockbroker::store
