#pragma once

#include <cstdint>

#include "server/base/timing.h"

namespace lockbroker::store {

// How locks are kept on one deployment of Redis.
struct LockOptions {
  Timing timing;
  bool trust_first_master = false;  // --dev: nothing can have been held on it before
  bool quorum = false;              // the deployment is one node of a Redlock
  uint32_t queue_limit = 0;
};

}  // namespace lockbroker::store
