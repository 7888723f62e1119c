#include "server/core/claim.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/core/context.h"

namespace lockbroker::core {
namespace {

using store::Outcome;
using store::Result;

// Wake-ups can be lost, and Redis drops a waiter that misses three re-checks.
constexpr Millis kRecheck{950};
constexpr Millis kRecheckGrid{50};
// Most other lock clients announce no release.
constexpr Millis kForeignPoll{100};
constexpr uint16_t kMostUndecided = 5;
constexpr uint16_t kMostAttempts = 65'000;

Failed refusal_of(const Key& key, const Result& result) {
  Failed refusal = failed(result);
  if (refusal.refusal == Refusal::kBusy) {
    const bool foreign = result.outcome == Outcome::kForeign;
    refusal.message = fmt::format("\"{}\" is busy{}", key.text(),
                                  foreign ? ": something other than a broker wrote its key" : "");
  }
  return refusal;
}

}  // namespace

void Claim::prepare_try(store::Op& op) const {
  op.only_reenters = context_.lines.must_yield(op.key, waiter_.serial());
  op.attempt = attempt_;
}

void Claim::prepare_wait(store::Op& op, Time now) {
  prepare_try(op);
  last_try_ = now >= deadline_;
  op.waits = !last_try_ && !op.only_reenters;
  op.has_place = in_line_ && in_redis_;
}

void Claim::note(const Result& result, bool in_doubt) {
  if (result.outcome == Outcome::kDone || is_refusal(result.outcome)) {
    in_redis_ = result.outcome == Outcome::kDone || result.has_place;
  }
  in_redis_ = in_redis_ || in_doubt;
}

Claim::Next Claim::after_refusal(const Key& key, const Result& result) {
  const Time now = result.now;
  if (last_try_ && !(result.undecided && attempt_ < kMostUndecided)) return refusal_of(key, result);
  if (!in_line_ && context_.lines.waiters() >= context_.settings.limits.waiters) {
    return too_many("waiters");
  }
  in_line_ = true;
  faults_ = 0;
  const bool parked = !result.has_place;
  const bool first = context_.lines.join(key, waiter_, parked, now);
  Time next = next_multiple(now + (first && !in_redis_ ? kForeignPoll : kRecheck), kRecheckGrid);
  if (result.retry_in > Millis(0) && (first || !parked)) {
    next = std::min(next, now + result.retry_in);
  }
  // All go again together at the end of a quiet period, in arrival order.
  if (result.outcome == Outcome::kClosed) next = next_multiple(next, kRecheckGrid);
  return last_try_ ? next : std::min(next, deadline_);
}

Claim::Next Claim::after_fault(const Result& result) {
  const Time now = result.now;
  // kDone here is a grant that came too late to be of use.
  const bool passing = result.outcome == Outcome::kInterrupted || result.outcome == Outcome::kDone;
  const bool in_time = now - (passing ? context_.timing.patience() : Millis(0)) < deadline_;
  if (!(passing || is_fault(result.outcome)) || !in_time) return failed(result);
  const Millis period = context_.timing.retry_period();
  return next_multiple(now, passing && ++faults_ < 4 ? period / 16 : period);
}

bool Claim::next_attempt() { return ++attempt_ < kMostAttempts; }

void Claim::leave_line(const Key& key, Time now) {
  if (std::exchange(in_line_, false)) context_.lines.leave(key, waiter_, now);
}

}  // namespace lockbroker::core
