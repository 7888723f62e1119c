#pragma once

#include <array>
#include <cstdint>

namespace lockbroker {

// How much of a lock a hold takes. The numbers are stored in Redis.
enum class Mode : uint8_t { kExclusive, kShared, kSemaphore };
inline constexpr std::array kModeNames{"exclusive", "shared", "semaphore"};

}  // namespace lockbroker
