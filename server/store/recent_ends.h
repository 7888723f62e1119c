#pragma once

#include <absl/container/flat_hash_map.h>

#include <compare>
#include <deque>

#include "server/store/op.h"

namespace lockbroker::store {

// The end of a hold. It covers the holds with that id and a lower fence too.
struct End {
  Fence fence = 0;
  bool is_final = false;  // no later hold can have this id and fence: see Party::may_recur
  bool kept = false;      // this broker has seen the hold become a keep

  auto operator<=>(const End&) const = default;
};

// The long holds that are known to have ended lately, so that none is put back after a loss of
// data. The nodes of a Redlock share one, since a node that is down misses a release.
class RecentEnds {
 public:
  // Longer than a failover takes with stock timers, and than a broker remembers a hold unchecked.
  explicit RecentEnds(Millis lease) : memory_(std::max(Millis(120'000), 6 * lease)) {}

  [[nodiscard]] Duration memory() const { return memory_; }

  void add(const Id& id, End end, Time now) {
    while (!order_.empty() && (order_.size() >= kMostKnown || order_.front().first < now)) {
      ends_.erase(order_.front().second);
      order_.pop_front();
    }
    const auto [entry, fresh] = ends_.try_emplace(id, end);
    entry->second = std::max(entry->second, end);
    if (fresh) order_.emplace_back(now + memory_, id);
  }

  // Whether that end is known, or one that says more.
  [[nodiscard]] bool contains(const Id& id, End end) const {
    const auto found = ends_.find(id);
    return found != ends_.end() && end <= found->second;
  }

  [[nodiscard]] bool became_keep(const Id& id, Fence fence) const {
    const auto found = ends_.find(id);
    return found != ends_.end() && found->second.kept && fence <= found->second.fence;
  }

 private:
  static constexpr size_t kMostKnown = 65'536;

  Duration memory_;
  absl::flat_hash_map<Id, End> ends_;
  std::deque<std::pair<Time, Id>> order_;
};

}  // namespace lockbroker::store
