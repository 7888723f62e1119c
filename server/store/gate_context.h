#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <vector>

#include "server/base/stats.h"
#include "server/store/deployment.h"
#include "server/store/lock_options.h"
#include "server/store/op.h"

namespace lockbroker::store {

// What the gates of one deployment have in common.
struct GateContext {
  // What a check, or the like, has changed.
  enum class News : uint8_t {
    kNone,
    kNewEra,  // a master may have lost data, and may be closed
    kLongerQuiet,
    kSlotsMoved,
  };

  Loop& loop;
  Deployment& deployment;
  LockOptions options;
  Stats& stats;
  // Operations that were held back may be free to go.
  std::function<void(News)> changed;
  // Whether this broker has long holds still to put back on that master.
  std::function<bool(const redis::Node&)> is_restoring;
  // The key and the party of one long hold for each slot that has any.
  std::function<absl::flat_hash_map<redis::Slot, std::pair<Key, Id>>()> sample_long_holds;

  Millis longest_lease = options.timing.lease;  // in the fleet
  Fence highest_fence = 0;
  bool has_long_holds = false;
  // What each slot's fence counter has been seen to reach, in its master's present era.
  std::vector<Fence> counters = std::vector<Fence>(deployment.slots());

  [[nodiscard]] const Timing& timing() const { return options.timing; }
};

}  // namespace lockbroker::store
