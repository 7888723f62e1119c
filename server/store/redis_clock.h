#pragma once

#include <algorithm>
#include <cstdint>

#include "server/base/time.h"

namespace lockbroker::store {

// What one server's wall clock reads, in ms, at each moment of the broker's steady clock.
class RedisClock {
 public:
  // Takes a reading that was made between `sent` and `received`. Returns whether the clock has
  // stepped, by one jump or by several small ones; it then goes by the new time.
  bool note(int64_t reading, Time sent, Time received) {
    if (sent < begun_) return false;  // it may be from before the last step
    const Duration least = Millis(reading) - received.time_since_epoch();
    const Duration most = Millis(reading + 1) - sent.time_since_epoch();
    const Duration drift = is_known() ? (received - noted_) / kMostSlew : Duration(0);
    const Duration low = low_ - drift;
    const Duration high = high_ + drift;
    const bool stepped = is_known() && (least > high + kJitter || most < low - kJitter);
    if (stepped || !is_known()) {
      low_ = least;
      high_ = most;
      begun_ = sent;
    } else {
      low_ = std::clamp(least, low, high);
      high_ = std::clamp(most, low, high);
    }
    noted_ = received;
    return stepped;
  }

  [[nodiscard]] bool is_known() const { return begun_ != Time::min(); }
  // About the most, and the least, that it reads at `time`.
  [[nodiscard]] int64_t latest(Time time) const {
    return std::chrono::ceil<Millis>(time.time_since_epoch() + high_).count();
  }
  [[nodiscard]] int64_t earliest(Time time) const {
    return std::chrono::floor<Millis>(time.time_since_epoch() + low_).count();
  }
  // About the first moment at which it can have given this reading.
  [[nodiscard]] Time when(int64_t reading) const { return Time(Millis(reading) - high_); }

 private:
  // A time daemon may run a clock fast or slow by a twentieth. A lease's allowance is twice that.
  static constexpr int kMostSlew = 20;
  static constexpr Millis kJitter{20};

  // Bounds of its reading less the steady clock's.
  Duration low_{0};
  Duration high_{0};
  Time begun_ = Time::min();
  Time noted_;
};

}  // namespace lockbroker::store
