#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "server/base/time.h"

namespace lockbroker::store {

// A span in which nothing is granted, and holds are restored.
struct QuietPeriod {
  Time until = Time::min();  // never earlier than opens_at
  int64_t opens_at = 0;      // by Redis's clock, in ms
  std::string_view cause;

  void include(const QuietPeriod& other) {
    if (other.until > until) *this = other;
  }

  [[nodiscard]] std::string describe(Time now) const {
    return fmt::format(
        "quiet period: {}, and may have forgotten locks that are still held; granting resumes in "
        "{:.1f}s",
        cause, std::chrono::duration<double>(until - now).count());
  }
};

// How long a master that may have lost holds grants nothing, if they may last `longest` more.
// It has a file to itself so that the fault tests can link a broker without one, and catch it.
[[nodiscard]] Millis quiet_period(Millis longest);

}  // namespace lockbroker::store
