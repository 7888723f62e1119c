#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <memory>

#include "server/redis/alarm.h"
#include "server/store/batch.h"
#include "server/store/gates.h"
#include "server/store/locks.h"

namespace lockbroker::store {

// Locks on one site. What is submitted while a master is busy goes to it as the next batch.
class RedisLocks final : public Locks {
 public:
  struct Options {
    Timing timing;
    bool allow_eviction = false;
    bool trust_first_master = false;
    bool quorum = false;  // the site is one node of a Redlock
    uint32_t queue_limit = 0;
  };

  RedisLocks(Loop& loop, Site& site, const Options& options, Stats& stats);

  void set_events(const Events& events) override { events_ = events; }
  void submit(Op&& op) override;
  [[nodiscard]] size_t short_trips_ahead() const override;
  void after_trip(const std::function<void()>& work) override;
  Subscription listen(Topic topic, std::string_view key, std::function<void(Time)> heard) override;
  void scan(std::string_view prefix, ScanCursor cursor,
            std::function<void(ScanPage, Time)> done) override;
  [[nodiscard]] bool is_closed(std::string_view key, Time now) const override;
  [[nodiscard]] Readiness readiness(Time now) const override { return gates_.readiness(now); }

 private:
  // The operations bound for one master on one lane.
  struct Queue : std::enable_shared_from_this<Queue> {
    Queue(std::shared_ptr<Gate> to, redis::Lane on) : gate(std::move(to)), lane(on) {}

    void push(Op&& op);
    [[nodiscard]] std::vector<Op> pop();
    [[nodiscard]] bool has_large_batch() const;

    std::shared_ptr<Gate> gate;
    redis::Lane lane;
    std::deque<std::vector<Op>> batches;  // all but the last are full
    size_t usual_size = 1;
    size_t in_flight = 0;
    bool lacks_script = false;
  };
  struct Call {
    Batch batch;
    redis::Slot slot;
    Closure closure;
  };
  struct Flight;

  void flush_soon();
  void flush();
  // Null unless the node is a master.
  Queue* queue_for(const redis::Node* master, redis::Lane lane);
  void drain(const std::shared_ptr<Queue>& queue, Time now);
  [[nodiscard]] std::vector<Call> take_calls(Queue& queue, Time now);
  void send(const std::shared_ptr<Queue>& queue, std::vector<Call> calls, bool asking);
  void land(Flight& flight, const redis::Response& response);
  void redirect(const std::shared_ptr<Queue>& queue, Call& call, std::string_view error);
  void deliver(std::string_view notices);
  void end_trip();

  Loop& loop_;
  Site& site_;
  Options options_;
  Stats& stats_;
  Events events_;
  std::vector<Op> masterless_;
  std::vector<std::shared_ptr<Queue>> queues_;
  bool flush_due_ = false;
  Duration shortest_trip_ = Duration::max();
  std::vector<std::function<void()>> after_trip_;
  redis::Alarm trip_overdue_;
  Gates gates_;
  Subscription notices_;
};

}  // namespace lockbroker::store
