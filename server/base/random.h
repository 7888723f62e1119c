#pragma once

#include <cstdint>
#include <random>

namespace lockbroker {

// For jitter, not for secrets. Both bounds are included.
inline int64_t random_between(int64_t low, int64_t high) {
  thread_local std::minstd_rand generator(std::random_device{}());
  return std::uniform_int_distribution<int64_t>(low, high)(generator);
}

}  // namespace lockbroker
