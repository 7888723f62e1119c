#pragma once

#include <absl/container/btree_map.h>

#include "server/core/waiter.h"

namespace lockbroker::core {

// This broker's waiters for one lock. Its re-check shows Redis that the broker lives, which keeps
// all their places, so a waiter itself asks only when there is news for it. It ends when the last
// waiter leaves.
class Line final : public Actor {
 public:
  using Waiters = absl::btree_map<store::Serial, Waiter*>;

  Line(Context& context, store::Serial serial, Key key)
      : Actor(context, serial), key_(std::move(key)) {}

  // Returns whether the waiter is new.
  bool join(Waiter& waiter, const store::Result& refusal);
  void leave(const Waiter& waiter, Time now);
  void recheck_now(Time now);

  void step(Time now) override;
  void on_closed(Time now) override;

  [[nodiscard]] const Key& key() const { return key_; }
  [[nodiscard]] const Waiters& waiters() const { return waiters_; }
  [[nodiscard]] Waiter& first() const { return *waiters_.begin()->second; }
  [[nodiscard]] bool is_parked() const { return parked_ != nullptr; }

 private:
  static constexpr int64_t kDoubted = -1;

  void recheck_by(Time due);
  void on_rechecked(store::Serial first, const store::Result& result);
  // Has the waiters ask again if this is not the life under which they queued.
  void note_life(int64_t life, const Waiter* informed, Time now);
  void ask_again(const Waiter* except, Time now);
  void admit(std::string_view passes, Time now);

  Key key_;
  Waiters waiters_;
  store::Subscription parked_;
  int64_t life_ = 0;  // as in store::Result; 0 while no waiter has a place
  Time recheck_at_ = Time::max();
  store::Id bookmark_{};  // see Verb::kRecheck
};

}  // namespace lockbroker::core
