#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "server/store/locks.h"

namespace lockbroker::core {

class Actor;
class Context;
class Line;
class Waiter;

// Wake-ups can be lost, and Redis drops the waiters of a broker that misses three re-checks.
inline constexpr Millis kLineRecheck{950};
inline constexpr Millis kRecheckGrid{50};

// This broker's waiters for each lock, in arrival order.
//
// Redis keeps the real queue. A line re-checks it once for all its waiters, and names those to try
// after a release. Behind a foreign key, and on a Redlock, there is no such queue: the line is then
// parked, and keeps the order.
class Lines {
 public:
  explicit Lines(Context& context) : context_(context) {}

  // Takes in Redis's refusal of the waiter. Returns 0 if it is first, and else the most that can be
  // ahead of it.
  size_t join(const Key& key, Waiter& waiter, const store::Result& refusal);
  void leave(const Key& key, const Waiter& waiter, Time now);

  // Whether a parked waiter is ahead of the one with this serial.
  [[nodiscard]] bool must_yield(const Key& key, store::Serial serial) const;
  // Goes down a line that is not parked, for as long as `visit` returns true.
  void visit_queued(const Key& key, absl::FunctionRef<bool(Actor&)> visit) const;
  // For when wake-ups may have been lost.
  void recheck_all(Time now);
  [[nodiscard]] size_t waiters() const { return waiters_; }
  // The waiters that are no client's, but ask for a lock in order to lend it.
  [[nodiscard]] size_t desks() const { return desks_; }
  [[nodiscard]] size_t size() const { return lines_.size(); }

 private:
  Context& context_;
  absl::flat_hash_map<std::string_view, Line*> lines_;
  size_t waiters_ = 0;
  size_t desks_ = 0;
};

}  // namespace lockbroker::core
