#pragma once

#include <algorithm>
#include <optional>

#include "server/base/time.h"

namespace lockbroker {

// Every interval that follows from the broker's lease.
struct Timing {
  // How long a call waits for a lender to give a lock back or to settle a loan, and how often it
  // asks meanwhile.
  static constexpr Millis kLenderWait{200};
  static constexpr Millis kLenderPoll{25};

  Millis lease;
  // How long Redis may stay silent: short enough to renew again on a new connection in time.
  Millis timeout;

  explicit Timing(Millis broker_lease, std::optional<Millis> configured_timeout = std::nullopt)
      : lease(broker_lease), timeout(std::max(lease / 4, Millis(500))) {
    if (configured_timeout > Millis(0)) timeout = std::min(timeout, *configured_timeout);
  }

  // What Redis's clocks may be off by, taken from the validity of a lease with `left` to run.
  [[nodiscard]] Duration allowance(Duration left) const {
    return std::min<Duration>(left, lease) / 10;
  }
  // For how long after the last evidence for a master a broker with that lease may grant on it.
  // It is within the allowance, so a hold of that lease that is valid elsewhere still has its key.
  [[nodiscard]] static Millis grant_window(Millis lease) {
    return std::min(lease / 10, Millis(1000));
  }
  // How long after its sending an acquire may still run.
  [[nodiscard]] Millis void_after() const { return timeout + lease / 10; }
  // How long a caller is kept waiting, past its own wait, for a passing fault to clear.
  [[nodiscard]] Millis patience() const { return 2 * timeout; }
  [[nodiscard]] Millis retry_period() const { return std::min(lease / 20, Millis(250)); }
  [[nodiscard]] Millis poll_period() const { return std::min(lease / 20, Millis(500)); }
  [[nodiscard]] Millis check_period() const { return std::min(lease / 4, Millis(1000)); }
};

}  // namespace lockbroker
