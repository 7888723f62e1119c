#pragma once

#include "server/store/dispatcher.h"
#include "server/store/locks.h"
#include "server/store/long_holds.h"
#include "server/store/pager.h"

namespace lockbroker::store {

// Locks on one deployment of Redis.
class RedisLocks final : public Locks {
 public:
  RedisLocks(Loop& loop, Deployment& deployment, const LockOptions& options, Stats& stats);

  void set_events(const Events& events) override { events_ = events; }
  void submit(Op&& op) override {
    long_holds_.watch(op);
    send(std::move(op));
  }
  Subscription listen(Topic topic, std::string_view key, std::function<void(Time)> heard) override;
  void scan(std::string_view prefix, ScanCursor cursor,
            std::function<void(ScanPage, Time)> done) override;
  [[nodiscard]] bool is_closed(std::string_view key, Time now) const override {
    return gates_.is_closed(key, now);
  }
  [[nodiscard]] Readiness readiness(Time now) const override { return gates_.readiness(now); }

 private:
  void send(Op&& op) {
    lists(op.verb) ? pager_.submit(std::move(op)) : dispatcher_.submit(std::move(op));
  }
  void on_change(GateContext::News news);
  void deliver(std::string_view notices) const;

  Loop& loop_;
  Deployment& deployment_;
  Events events_;
  Gates gates_;
  Dispatcher dispatcher_;
  Pager pager_;
  LongHolds long_holds_;
  Subscription notices_;
};

}  // namespace lockbroker::store
