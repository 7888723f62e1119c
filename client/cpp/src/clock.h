#pragma once

#include <chrono>
#include <ctime>

namespace lockbroker::detail {

// Unlike std::chrono::steady_clock, it runs on while the host is suspended, as leases do.
struct Clock {
  using duration = std::chrono::nanoseconds;

  static std::chrono::time_point<Clock> now() {
    timespec time{};
    clock_gettime(CLOCK_BOOTTIME, &time);
    return std::chrono::time_point<Clock>(std::chrono::seconds(time.tv_sec) +
                                          duration(time.tv_nsec));
  }
};

using Time = std::chrono::time_point<Clock>;
using Millis = std::chrono::milliseconds;

}  // namespace lockbroker::detail
