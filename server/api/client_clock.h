#pragma once

#include <algorithm>
#include <cstdint>

#include "server/base/time.h"

namespace lockbroker::api {

// A lower bound on a client's monotonic clock, from the readings that it has sent.
class ClientClock {
 public:
  // A reading of 0 is none. One that was held up on its way does not lower the bound.
  void note(int64_t reading, Time now) {
    if (reading == 0 || (reading_ != 0 && reading <= at_least(now))) return;
    reading_ = std::min(reading, kHighest);
    read_at_ = now;
  }

  [[nodiscard]] bool is_known() const { return reading_ != 0; }

  // 0 before the first reading.
  [[nodiscard]] int64_t at_least(Time now) const {
    if (reading_ == 0) return 0;
    const Duration since = now - read_at_;
    // The client's clock may run a little slow.
    return reading_ + std::chrono::floor<Millis>(since - since / 1000).count();
  }

 private:
  static constexpr int64_t kHighest = int64_t{1} << 62;

  int64_t reading_ = 0;
  Time read_at_;
};

}  // namespace lockbroker::api
