#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "server/store/op.h"

namespace lockbroker::store {

// The long holds that are known to have ended lately, so that none is put back after a loss of
// data.
class RecentEnds {
 public:
  // How this broker ended one, to be done again if Redis forgets.
  struct Own {
    Verb verb = Verb::kRelease;
    Key key;
    Party party;
    Fence fence = 0;
    Time not_before;  // until then a keep stands in its place, and is restored instead
    Time until;
  };

  explicit RecentEnds(Duration memory) : memory_(memory) {}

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

  void add_own(Own end, Time now) {
    while (!own_.empty() && (own_.size() >= kMostOwn || own_.front().until < now)) own_.pop_front();
    end.until = std::min(end.until, now + memory_);
    own_.push_back(std::move(end));
  }

  [[nodiscard]] const std::deque<Own>& own() const { return own_; }

 private:
  static constexpr size_t kMostKnown = 65'536;
  static constexpr size_t kMostOwn = 16'384;

  Duration memory_;
  absl::flat_hash_map<Id, Fence> fences_;
  std::deque<std::pair<Time, Id>> order_;
  std::deque<Own> own_;
};

}  // namespace lockbroker::store
