#pragma once

#include <absl/container/btree_map.h>

#include "server/core/inspection.h"

namespace lockbroker::core {

class Watch;

// One Watch call. A client that does not read has at most one state waiting for it.
class Watcher final : public Look {
 public:
  Watcher(Context& context, store::Serial serial, Caller caller, Key key, bool holders_only);

  void step(Time now) override;
  void orphan(Ending ending, Time now) override;

 private:
  friend class Watch;

  Key key_;
  bool holders_only_;
  Watch* watch_ = nullptr;
};

// Follows one lock for all its watchers on this broker: whenever its holders change or expire,
// and at least once a lease.
class Watch final : public Actor {
 public:
  Watch(Context& context, store::Serial serial, Key key, Time now);

  static Watch& join(Context& context, Watcher& watcher, Time now);
  void leave(const Watcher& watcher);

  void step(Time now) override;
  [[nodiscard]] std::shared_ptr<const store::LockView> view(bool holders_only);

 private:
  void look_soon(Time now);
  void on_result(const store::Result& result);
  void on_failure(const store::Result& result);

  Key key_;
  store::Subscription changes_;
  absl::btree_map<store::Serial, Watcher*> watchers_;
  store::Serial last_told_ = 0;   // those after it have had no state yet
  store::Serial last_asked_ = 0;  // those after it came too late for the look under way
  std::shared_ptr<const store::LockView> view_;
  std::shared_ptr<const store::LockView> holders_view_;  // made from it on demand
  size_t wanting_waiters_ = 0;
  Time all_told_at_;
  Time not_before_ = Time::min();
  bool look_again_ = false;
};

}  // namespace lockbroker::core
