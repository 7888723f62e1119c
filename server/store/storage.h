#pragma once

#include <memory>
#include <vector>

#include "server/base/timing.h"
#include "server/config/settings.h"
#include "server/store/cache.h"
#include "server/store/locks.h"

namespace lockbroker {
class Loop;
}

namespace lockbroker::store {

class Deployment;

// All of Redis that the settings name. Make it within a turn, and destroy it after the loop stops.
class Storage {
 public:
  // With `dev`, the Redis is new and private, and needs no quiet period at first.
  Storage(Loop& loop, const config::Settings& settings, const Timing& timing, bool dev,
          Stats& stats);
  ~Storage();

  [[nodiscard]] Locks& locks() const { return *locks_; }
  // Null with a Redlock and no spring.data.redis server beside it.
  [[nodiscard]] Cache* cache() const { return cache_.get(); }
  // Those that keep locks: one, or the nodes of a Redlock.
  [[nodiscard]] std::vector<Deployment*> lock_deployments() const;
  // Fills in the topology and the connections.
  void describe(Snapshot& snapshot) const;

 private:
  bool redlock_;
  std::vector<std::unique_ptr<Deployment>> deployments_;
  std::unique_ptr<Locks> locks_;
  std::unique_ptr<Cache> cache_;
};

}  // namespace lockbroker::store
