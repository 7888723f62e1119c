// The floors that the broker is compared with: commands pipelined straight to Redis on one
// connection, with next to no client around them.
#pragma once

#include "tests/bench/cpp/run.h"

namespace lockbroker::bench {

// Each cycle makes the Redis calls of Redisson's RLock.lock() and unlock().
void run_redisson_commands(Run& run);

// Each cycle is one GET, which must hit.
void run_gets(Run& run);

}  // namespace lockbroker::bench
