#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include "server/store/locks.h"

namespace lockbroker::core {

class Actor;

// This broker's waiters for each lock, in arrival order.
//
// Redis keeps the real queue, and a line only names the waiters to try after a release. Behind a
// foreign key, and on a Redlock, there is no such queue: the line is then parked, and keeps the
// order.
class Lines {
 public:
  explicit Lines(store::Locks& locks) : locks_(locks) {}

  // `parked` says whether Redis turned out to have no queue. Returns whether the waiter is first.
  bool join(const Key& key, Actor& waiter, bool parked, Time now);
  void leave(const Key& key, const Actor& waiter, Time now);

  // Whether a parked waiter is ahead of the one with this serial.
  [[nodiscard]] bool must_yield(const Key& key, store::Serial serial) const;
  // Goes down a line that is not parked, for as long as `visit` returns true.
  void visit_queued(const Key& key, absl::FunctionRef<bool(Actor&)> visit) const;
  void step_all(Time now);
  [[nodiscard]] size_t waiters() const { return waiters_; }

 private:
  struct Line {
    absl::btree_map<store::Serial, Actor*> waiters;
    store::Subscription parked;
  };

  store::Locks& locks_;
  absl::node_hash_map<Key, Line> lines_;
  size_t waiters_ = 0;
};

}  // namespace lockbroker::core
