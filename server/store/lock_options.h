#pragma once

#include <cstdint>
#include <memory>

#include "server/base/timing.h"
#include "server/store/recent_ends.h"

namespace lockbroker::store {

// How locks are kept on one deployment of Redis.
struct LockOptions {
  Timing timing;
  bool trust_first_master = false;  // --dev: nothing can have been held on it before
  bool quorum = false;              // the deployment is one node of a Redlock
  uint32_t queue_limit = 0;
  std::shared_ptr<RecentEnds> recent_ends = std::make_shared<RecentEnds>(timing.lease);
};

}  // namespace lockbroker::store
