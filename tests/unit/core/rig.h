#pragma once

#include <catch2/catch.hpp>
#include <deque>

#include "server/core/broker.h"
#include "server/store/ids.h"

namespace lockbroker::core {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

// A broker whose clock, and whose Redis, the test moves by hand.
class Rig : private store::Locks {
 public:
  struct Client : Stream {
    void on_event() override {}

    template <class Body>
    Body expect() {
      REQUIRE(has_events());
      const Event event = pop();
      REQUIRE(std::holds_alternative<Body>(event.body));
      return std::get<Body>(event.body);
    }
  };

  Rig()
      : broker_(
            {.settings = settings_,
             .timing = Timing(settings_.lease),
             .locks = *this,
             .cache = nullptr,
             .stats = stats_,
             .set_alarm = [this](Time due) { alarm_ = due; },
             .defer =
                 [this](std::function<void()> work) { deferred_.push_back(std::move(work)); }}) {}

  [[nodiscard]] Acquire acquire(std::initializer_list<const char*> keys, Duration wait = 0s) const {
    Acquire command{.hold = {.party = {.id = store::random_id(), .watched = true},
                             .owned = true,
                             .lease = settings_.lease},
                    .arrived = now,
                    .deadline = now + wait};
    for (const char* key : keys) command.hold.members.push_back({key});
    return command;
  }

  void run(int64_t id, Command command) {
    broker_.run({&client, id}, std::move(command), now);
    settle();
  }

  void close(Ending ending) {
    Broker::close(client, ending, now);
    settle();
  }

  // The client's greeting, or a heartbeat.
  void hear() {
    client.resumable = true;
    broker_.hear(client, now + settings_.lease, now);
    settle();
  }

  // An acquire of the id 1, granted at once.
  Granted take(Acquire command) {
    run(1, std::move(command));
    answer(store::Verb::kAcquire);
    return client.expect<Granted>();
  }

  // A hold from another stream, whose deadline is so far ahead.
  [[nodiscard]] Resume resume(std::initializer_list<const char*> keys, Duration left) const {
    Resume command{acquire(keys).hold};
    for (Member& member : command.hold.members) member.fence = 7;
    command.hold.generation = 1;
    command.hold.valid_until = now + left;
    return command;
  }

  void notify(store::Notice notice, store::Serial serial) {
    events_.notice(notice, serial, now);
    settle();
  }

  void shut_down() {
    Broker::shut_down(client, now);
    settle();
  }

  // Lets time pass, while Redis confirms every renewal at once.
  void pass_renewing(Duration duration) {
    for (const Time until = now + duration; now < until;) {
      pass(std::min<Duration>(10ms, until - now));
      while (!sent.empty()) answer(store::Verb::kRenew);
    }
  }

  // Checks that nothing is sent before `time`, and answers the release that is sent then.
  store::Op expect_release_at(Time time, store::Result result = {}) {
    pass(time - now - 1ms);
    CHECK(sent.empty());
    pass(1ms);
    return answer(store::Verb::kRelease, std::move(result));
  }

  // Answers the oldest operation, which must have this verb, and returns it.
  store::Op answer(store::Verb verb, store::Result result = {}) {
    REQUIRE(!sent.empty());
    auto [op, sent_at] = std::move(sent.front());
    sent.pop_front();
    REQUIRE(op.verb == verb);
    result.now = now;
    result.sent = sent_at;
    result.has_place = result.outcome == store::Outcome::kQueued;
    if (result.outcome == store::Outcome::kDone) {
      result.lease = op.lease;
      result.fence = ++fence_;
    }
    op.done(result);
    settle();
    return op;
  }

  void pass(Duration duration) {
    const Time until = now + duration;
    while (alarm_ <= until) {
      now = std::max(now, std::exchange(alarm_, Time::max()));
      broker_.tick(now);
      settle();
    }
    now = until;
  }

  void begin_quiet_period() {
    closed_ = true;
    events_.closed(now);
    pass(0s);
  }

  void end_quiet_period() { closed_ = false; }

  [[nodiscard]] Broker& broker() { return broker_; }
  [[nodiscard]] const config::Settings& settings() const { return settings_; }
  [[nodiscard]] bool is_idle() const { return !broker_.is_in_use() && !broker_.is_releasing(); }

  Time now{1000s};
  Client client;
  std::deque<std::pair<store::Op, Time>> sent;

 private:
  void set_events(const Events& events) override { events_ = events; }
  void submit(store::Op&& op) override { sent.emplace_back(std::move(op), now); }
  store::Subscription listen(store::Topic, std::string_view, std::function<void(Time)>) override {
    return std::make_shared<int>();
  }
  void scan(std::string_view, store::ScanCursor,
            std::function<void(store::ScanPage, Time)>) override {
    FAIL("nothing here lists");
  }
  [[nodiscard]] bool is_closed(std::string_view, Time) const override { return closed_; }
  [[nodiscard]] Readiness readiness(Time) const override { return {.granting = !closed_}; }

  void settle() {
    for (const auto& work : std::exchange(deferred_, {})) work();
  }

  config::Settings settings_;
  Stats stats_;
  Events events_;
  bool closed_ = false;
  store::Fence fence_ = 0;
  Time alarm_ = Time::max();
  std::vector<std::function<void()>> deferred_;
  Broker broker_;
};

}  // namespace lockbroker::core
