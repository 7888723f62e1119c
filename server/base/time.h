#pragma once

#include <chrono>

namespace lockbroker {

// The broker never reads the wall clock, so its setting does not matter.
using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;
using Millis = std::chrono::milliseconds;

}  // namespace lockbroker
