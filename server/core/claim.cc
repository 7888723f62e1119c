#include "server/core/claim.h"

#include <algorithm>

#include "server/core/context.h"
#include "server/core/waiter.h"

namespace lockbroker::core {
namespace {

using store::Outcome;
using store::Result;

// Most other lock clients announce no release.
constexpr Millis kForeignPoll{100};
// In a parked line, so many waiters behind the first poll for a re-entry within a re-check.
constexpr size_t kPollsPerRecheck = 8;
constexpr uint16_t kMostUndecided = 5;
constexpr uint16_t kMostAttempts = 65'000;

Failed refusal_of(const Key& key, const Result& result) {
  Failed refusal = failed(result);
  if (refusal.refusal == Refusal::kBusy) refusal = busy(key);
  if (result.outcome == Outcome::kForeign) {
    refusal.message += ": something other than a broker wrote its key";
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
  last_try_ = now >= gives_up_at();
  op.waits = !last_try_ && !op.only_reenters;
  op.has_place = in_line_ && in_redis_;
  op.has_turn = std::exchange(has_turn_, false) && op.has_place;
}

void Claim::note(const Result& result, bool in_doubt) {
  if (result.outcome == Outcome::kDone || is_refusal(result.outcome)) {
    in_redis_ = result.outcome == Outcome::kDone || result.has_place;
  }
  in_redis_ = in_redis_ || in_doubt;
}

Claim::Next Claim::after_refusal(const Key& key, const Result& result) {
  const Time now = result.now;
  lent_ = result.lent;
  if (last_try_ && now < gives_up_at()) return now;
  if (last_try_ && !(result.undecided && attempt_ < kMostUndecided)) return refusal_of(key, result);
  if (!in_line_ && context_.lines.waiters() >= context_.settings.limits.waiters) {
    return too_many("waiters");
  }
  in_line_ = true;
  faults_ = 0;
  const size_t ahead = context_.lines.join(key, waiter_, result);
  const bool parked = !result.has_place;
  const bool closed = result.outcome == Outcome::kClosed;
  const bool covered = result.life != 0 && !result.lacks_task;
  Time next = covered ? Time::max() : next_poll(parked ? ahead : 0, now);
  if (result.retry_in > Millis(0) && (parked ? ahead == 0 : closed || !covered)) {
    next = std::min(next, now + result.retry_in);
  }
  // All go again together at the end of a quiet period, in arrival order.
  if (closed && next != Time::max()) next = next_multiple(next, kRecheckGrid);
  if (last_try_) return next;
  return std::min({next, gives_up_at(), std::max(deadline_, now + Timing::kLenderPoll)});
}

Time Claim::gives_up_at() const {
  return lent_ ? std::max(deadline_, arrived_ + Timing::kLenderWait) : deadline_;
}

Time Claim::next_poll(size_t ahead, Time now) const {
  if (ahead == 0)
    return next_multiple(now + (in_redis_ ? kLineRecheck : kForeignPoll), kRecheckGrid);
  // It is asked again once it is first. Until then it can only join a hold of its own.
  const store::Party& party = waiter_.party();
  if (store::is_blank(party.reentry) && !party.repeatable) return Time::max();
  return next_multiple(now + kLineRecheck * static_cast<int64_t>(1 + ahead / kPollsPerRecheck),
                       kRecheckGrid);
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
