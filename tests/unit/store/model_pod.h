#pragma once

#include <deque>
#include <random>

#include "server/core/broker.h"
#include "tests/unit/store/model_redis.h"

namespace lockbroker::store::model {

// What the pods of one history share.
struct World {
  static constexpr Millis kLease{1000};

  ClockedRedis& redis;
  std::mt19937 random;
  Time now{std::chrono::hours(1)};
  int64_t started = redis.now();  // by Redis's clock
  unsigned fault_odds = 0;        // one batch or notice in so many goes astray; 0 for none
  unsigned era = 0;               // how often Redis has lost its data
  Time quiet_until;
  std::vector<std::pair<Notice, Serial>> notices;  // published, for any pod

  size_t below(size_t bound) { return random() % bound; }
  bool one_in(size_t times) { return times != 0 && below(times) == 0; }
  [[nodiscard]] int64_t redis_time(Time time) const {
    return started + std::chrono::floor<Millis>(time - Time(std::chrono::hours(1))).count();
  }
};

// A real core::Broker, whose way to Redis is slow and loses things as the world's seed decides.
class Pod final : private Locks {
 public:
  Pod(World& world, Serial number)
      : world_(world),
        first_serial_(number << 32),
        era_(world.era),
        settings_{.lease = World::kLease},
        broker(
            {.settings = settings_,
             .timing = Timing(World::kLease),
             .locks = *this,
             .stats = stats,
             .set_alarm = [](Time) {},
             .defer = [this](std::function<void()> work) { inbox_.push_back(std::move(work)); }}) {}

  void hear(Notice notice, Serial serial) {
    if (serial >> 32 != first_serial_ >> 32 || world_.one_in(world_.fault_odds)) return;
    inbox_.emplace_back([=, this] { events_.notice(notice, serial - first_serial_, world_.now); });
  }

  void step() {
    if (is_frozen()) return;
    while (!inbox_.empty() && !world_.one_in(4)) {
      const auto work = std::move(inbox_.front());
      inbox_.pop_front();
      work();
    }
    broker.tick(world_.now);
    if (!outbox_.empty() && !world_.one_in(3)) send(std::exchange(outbox_, {}));
  }

  [[nodiscard]] bool is_frozen() const { return world_.now < frozen_until; }

  Time frozen_until;
  Stats stats;

 private:
  void send(std::vector<Op> ops) {
    const bool is_stale = std::exchange(era_, world_.era) != world_.era;
    const bool fails = is_stale || world_.one_in(world_.fault_odds);
    for (Op& op : ops) {
      op.serial += first_serial_;
      op.done = [this, fails, sent = world_.now, done = std::move(op.done)](Result result) {
        if (fails) result = {.outcome = Outcome::kInterrupted, .may_have_run = true};
        inbox_.emplace_back([this, sent, done, result]() mutable {
          result.sent = sent;
          result.now = world_.now;
          done(result);
        });
      };
    }
    if (is_stale) inbox_.emplace_back([this] { events_.closed(world_.now); });
    if (fails && (is_stale || world_.one_in(2))) {
      for (const Op& op : ops) op.done({});
      return;
    }
    ClockedRedis& redis = world_.redis;
    const int64_t lag = world_.redis_time(world_.now) - redis.now();
    if (lag > 0) redis.pass(lag);
    const int64_t opens_at = is_closed({}, world_.now) ? world_.redis_time(world_.quiet_until) : 0;
    for_each_notice(
        redis.run(layout_, std::move(ops), 1000, opens_at),
        [this](Notice notice, Serial serial) { world_.notices.emplace_back(notice, serial); });
  }

  void set_events(const Events& events) override { events_ = events; }
  void submit(Op&& op) override { outbox_.push_back(std::move(op)); }
  Subscription listen(Topic, std::string_view, std::function<void(Time)>) override {
    return std::make_shared<int>();
  }
  void scan(std::string_view, ScanCursor, std::function<void(ScanPage, Time)>) override {}
  [[nodiscard]] bool is_closed(std::string_view, Time now) const override {
    return era_ == world_.era && now < world_.quiet_until;
  }
  [[nodiscard]] Readiness readiness(Time) const override { return {}; }

  World& world_;
  Serial first_serial_;  // notices do not say whose they are
  unsigned era_;
  config::Settings settings_;
  Layout layout_{0, "pod"};
  Events events_;
  std::vector<Op> outbox_;
  std::deque<std::function<void()>> inbox_;

 public:
  core::Broker broker;  // last, since it uses the rest
};

}  // namespace lockbroker::store::model
