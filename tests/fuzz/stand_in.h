#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <deque>
#include <functional>
#include <utility>

#include "server/store/cache.h"
#include "server/store/locks.h"

namespace lockbroker::store {

// A store whose answers, and their timing, the fuzzer chooses from those that Redis could give.
// Once the input has run out, it grants nothing and has forgotten every hold.
class StandIn final : public Locks, public Cache {
 public:
  StandIn(FuzzedDataProvider& input, const Time& now) : input_(input), now_(now) {}

  void set_events(const Events& events) override { events_ = events; }
  void set_news(News) override {}
  Subscription listen(Topic, std::string_view, std::function<void(Time)>) override { return {}; }
  void scan(std::string_view, ScanCursor, std::function<void(ScanPage, Time)>) override {}
  bool is_closed(std::string_view, Time) const override { return closed_; }
  Readiness readiness(Time) const override { return {.granting = !closed_}; }

  void submit(Op&& op) override {
    last_serial_ = op.serial;
    answers_.emplace_back([this, op = std::move(op), sent = now_] {
      using enum Outcome;
      Result result = result_of(
          op.verb != Verb::kAcquire
              ? input_.PickValueInArray({kGone, kDone, kDone, kDone, kClosed, kInterrupted})
              : input_.PickValueInArray({kBusy, kDone, kDone, kDone, op.waits ? kQueued : kBusy,
                                         kForeign, kClosed, kInterrupted, kFull}),
          sent, op.lease);
      op.done(result);
    });
  }

  void submit(CacheOp op) override {
    last_serial_ = op.serial;
    answers_.emplace_back([this, op = std::move(op), sent = now_] {
      using enum Outcome;
      const bool claims = op.verb == CacheVerb::kClaim;
      CacheResult result{result_of(input_.PickValueInArray({kDone, kDone, kGone, kGone,
                                                            claims ? kBusy : kGone, kInterrupted}),
                                   sent, op.ttl)};
      result.absent = claims && input_.ConsumeBool();
      if (op.verb == CacheVerb::kRead && result.outcome == kDone) {
        result.value =
            input_.ConsumeBool() ? large_value() : std::make_shared<std::string>("value");
      }
      op.done(result);
    });
  }

  // Answers the oldest operation. False if there is none.
  bool answer() {
    if (answers_.empty()) return false;
    const auto next = std::move(answers_.front());
    answers_.pop_front();
    next();
    return true;
  }

  void notify() {
    using enum Notice;
    events_.notice(
        input_.PickValueInArray({kWake, kReleased, kEvicted, kRecalled, kStored, kUnstored}),
        last_serial_ - input_.ConsumeIntegralInRange(0, 7), now_);
  }

  void close_or_open() {
    closed_ = !closed_;
    (closed_ ? events_.closed : events_.missed)(now_);
  }

 private:
  // A few of these congest a stream.
  static Value large_value() {
    static const Value value = std::make_shared<std::string>(size_t{3} << 20, 'v');
    return value;
  }

  Result result_of(Outcome outcome, Time sent, Millis lease) {
    if (outcome == Outcome::kInterrupted) {
      outcome = input_.PickValueInArray({outcome, Outcome::kUnavailable, Outcome::kImpossible});
    }
    const bool unsure = is_fault(outcome);
    const Fence fence = fence_ + 1;
    fence_ = fence + input_.PickValueInArray({0, 2, 100});
    return {.outcome = outcome,
            .may_have_run = unsure && input_.ConsumeBool(),
            .has_place = outcome == Outcome::kQueued,
            .undecided = outcome == Outcome::kBusy && input_.ConsumeBool(),
            .lent = input_.ConsumeBool(),
            .awaited = input_.ConsumeBool(),
            .now = now_,
            .sent = sent,
            .lease = lease,
            .retry_in = Millis(input_.ConsumeIntegral<uint8_t>()),
            .fence = fence,
            .last_fence = fence_,
            .granted_at = 1};
  }

  FuzzedDataProvider& input_;
  const Time& now_;
  bool closed_ = false;
  Events events_;
  std::deque<std::function<void()>> answers_;
  Serial last_serial_ = 0;
  Fence fence_ = 0;
};

}  // namespace lockbroker::store
