#include "server/core/waiter.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/core/context.h"
#include "server/core/fixed_lease.h"
#include "server/core/holder.h"
#include "server/core/release.h"
#include "server/store/ids.h"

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

}  // namespace

Waiter::Waiter(Context& context, store::Serial serial, Caller caller, Acquire&& acquire)
    : Task(context, serial, caller), acquire_(std::move(acquire)) {
  ++context_.acquires;
}

Waiter::~Waiter() { --context_.acquires; }

void Waiter::step(Time now) {
  step_again_ = awaits_redis();
  if (step_again_) return;
  wake_at(Time::max());
  if (taken_ == hold().members.size() || now >= renew_at_) return renew_taken();
  // A repeat of a request_id could come to rely on what a rush takes and gives back.
  const bool may_rush = !rushed_ && !hold().party.repeatable;
  if (may_rush && taken_ > 0 && hold().members.size() - taken_ > 1) return rush();
  try_next(now);
}

void Waiter::nudge(Time now) {
  if (!awaits_redis()) step(now);
}

void Waiter::on_notice(store::Notice notice, Time now) {
  if (notice != store::Notice::kWake && taken_ > 0) renew_at_ = now;
  step(now);
}

void Waiter::on_closed(Time /*now*/) { missed_closing_ = awaits_redis(); }

void Waiter::release(Millis /*keep*/, Time now) {
  cancelled_ = true;
  if (!awaits_redis()) give_up(Released{}, now);
}

void Waiter::orphan(Ending /*ending*/, Time now) {
  leave_stream();
  release(Millis(0), now);
}

// Part of a hold is never left for longer than a broker's lease.
Millis Waiter::taking_lease() const {
  const Hold& wanted = acquire_.hold;
  return wanted.members.size() > 1 ? std::min(wanted.lease, context_.timing.lease) : wanted.lease;
}

store::Op Waiter::acquire_op(size_t member) {
  store::Op op = hold().op(store::Verb::kAcquire, serial(), member);
  op.only_reenters = context_.lines.must_yield(op.key, serial());
  op.lease = taking_lease();
  op.attempt = attempts_;
  return op;
}

// Tries all the other members in one trip. It waits for none, so it cannot deadlock.
void Waiter::rush() {
  rushed_ = true;
  const auto results = std::make_shared<std::vector<Result>>(hold().members.size() - taken_);
  for (size_t i = 0; i < results->size(); ++i) {
    store::Op op = acquire_op(taken_ + i);
    op.done = reply_to([this, results, i](const Result& result) {
      (*results)[i] = result;
      if (!awaits_redis()) on_rushed(*results, result.now);
    });
    context_.locks.submit(std::move(op));
  }
}

// Keeps the members up to the first that it did not get, and gives back the rest.
void Waiter::on_rushed(const std::vector<Result>& results, Time now) {
  for (size_t member = taken_; const Result& result : results) {
    if (result.may_have_run) hold().doubt_until = now + context_.timing.void_after();
    if (result.outcome == Outcome::kDone && member == taken_) {
      note_taken(result);
    } else if (result.outcome == Outcome::kDone || result.may_have_run) {
      store::Op undo = hold().op(store::Verb::kUndo, serial(), member);
      undo.attempt = attempts_;
      undo.done = [](const Result&) {};
      context_.locks.submit(std::move(undo));
      strays_ = true;
    }
    ++member;
  }
  // Or a late undo could free what is taken from now on.
  if (taken_ < hold().members.size()) ++attempts_;
  cancelled_ ? give_up(Released{}, now) : step(now);
}

void Waiter::try_next(Time now) {
  store::Op op = acquire_op(taken_);
  last_try_ = now >= acquire_.deadline;
  op.waits = !last_try_ && !op.only_reenters;
  op.has_place = in_line_ && in_redis_;
  op.done = reply_to([this](const Result& result) { on_tried(result); });
  context_.locks.submit(std::move(op));
}

void Waiter::on_tried(const Result& result) {
  const Outcome outcome = result.outcome;
  if (result.may_have_run) hold().doubt_until = result.now + context_.timing.void_after();
  if (outcome == Outcome::kDone || is_refusal(outcome)) {
    in_redis_ = outcome == Outcome::kDone || result.has_place;
  }
  in_redis_ = in_redis_ || result.now < hold().doubt_until;
  if (cancelled_) return give_up(Released{}, result.now);
  if (outcome == Outcome::kDone) return on_taken(result);
  // The store may be undoing this attempt, which must spare the next.
  if (!result.has_place && ++attempts_ == kMostAttempts) return start_afresh(result.now);
  if (is_refusal(outcome)) return on_refused(result);
  retry_or_fail(result);
}

Time Waiter::end_of(const Result& result) const {
  return acquire_.max_hold > Millis(0) ? result.sent - result.age + acquire_.max_hold : Time::max();
}

void Waiter::on_taken(const Result& result) {
  const bool alone = hold().members.size() == 1;
  if (alone && end_of(result) <= result.now) return start_afresh(result.now);
  if (alone && hold().validity(result, context_.timing) <= result.now) {
    return retry_or_fail(result);
  }
  leave_line(result.now);
  note_taken(result);
  alone ? grant(result) : step(result.now);
}

void Waiter::note_taken(const Result& result) {
  ends_ = end_of(result);
  if (ends_ != Time::max()) ends_at_ = result.granted_at + acquire_.max_hold.count();
  hold().members[taken_++].fence = result.fence;
  in_redis_ = false;
  renew_at_ = std::min(renew_at_, result.sent + std::min(result.lease, taking_lease()) / 3);
}

void Waiter::on_refused(const Result& result) {
  const Time now = result.now;
  const bool parked = !result.has_place;
  if (last_try_ && !(result.undecided && attempts_ < kMostUndecided)) {
    Failed refusal = failed(result);
    if (refusal.refusal == Refusal::kBusy) {
      const bool foreign = result.outcome == Outcome::kForeign;
      refusal.message = fmt::format("\"{}\" is busy{}", hold().members[taken_].key.text(),
                                    foreign ? ": something other than a broker wrote its key" : "");
    }
    return give_up(std::move(refusal), now);
  }
  if (!in_line_ && context_.lines.waiters() >= context_.settings.limits.waiters) {
    return give_up(too_many("waiters"), now);
  }
  in_line_ = true;
  faults_ = 0;
  const bool first = context_.lines.join(hold().members[taken_].key, *this, parked, now);
  Time next = next_multiple(now + (first && !in_redis_ ? kForeignPoll : kRecheck), kRecheckGrid);
  if (result.retry_in > Millis(0) && (first || !parked))
    next = std::min(next, now + result.retry_in);
  // All go again together at the end of a quiet period, in arrival order.
  if (result.outcome == Outcome::kClosed) next = next_multiple(next, kRecheckGrid);
  sleep_until(std::min(next, last_try_ ? next : acquire_.deadline), now);
}

void Waiter::renew_taken() {
  const bool complete = taken_ == hold().members.size();
  const auto make_op = [&](size_t member) {
    store::Op op = hold().op(store::Verb::kRenew, serial(), member);
    if (!complete) op.lease = taking_lease();
    if (complete && !hold().party.watched) op.ends_at = ends_at_;
    return op;
  };
  submit_all(context_.locks, taken_, make_op,
             reply_to([this](const Result& result) { on_renewed(result); }));
}

void Waiter::on_renewed(const Result& result) {
  const Time now = result.now;
  if (cancelled_) return give_up(Released{}, now);
  const bool complete = taken_ == hold().members.size();
  if (result.outcome == Outcome::kGone || result.outcome == Outcome::kClosed ||
      (complete && ends_ <= now)) {
    return start_afresh(now);
  }
  if (result.outcome != Outcome::kDone) return retry_or_fail(result);
  if (!complete) {
    renew_at_ = result.sent + taking_lease() / 3;
    return try_next(now);
  }
  if (hold().validity(result, context_.timing) <= now) return retry_or_fail(result);
  grant(result);
}

// What it has taken is of no use. Taking one lock again while holding later ones could deadlock,
// and under the same id a late release could free it.
void Waiter::start_afresh(Time now) {
  if (now >= acquire_.deadline) {
    return give_up(
        Failed{Refusal::kUnavailable, "the hold had ended by the time Redis confirmed it"}, now);
  }
  Acquire again = acquire_;
  for (Member& member : again.hold.members) member.fence = 0;
  if (!again.hold.party.repeatable) again.hold.party.id = store::random_id();
  const Caller caller = pass_caller();
  give_up(Done{}, now);
  context_.make<Waiter>(context_.new_serial(), caller, std::move(again))
      .wake_at(now + context_.timing.retry_period() / 4);
}

void Waiter::retry_or_fail(const Result& result) {
  const Time now = result.now;
  const bool passing = result.outcome == Outcome::kInterrupted || result.outcome == Outcome::kDone;
  const bool in_time = now - (passing ? context_.timing.patience() : Millis(0)) < acquire_.deadline;
  if (!(passing || is_fault(result.outcome)) || !in_time) return give_up(failed(result), now);
  const Millis period = context_.timing.retry_period();
  wake_at(next_multiple(now, passing && ++faults_ < 4 ? period / 16 : period));
}

void Waiter::sleep_until(Time time, Time now) {
  if (step_again_) return step(now);
  wake_at(std::min(time, renew_at_));
}

void Waiter::leave_line(Time now) {
  if (std::exchange(in_line_, false)) context_.lines.leave(hold().members[taken_].key, *this, now);
}

void Waiter::grant(const Result& result) {
  const Time now = result.now;
  Hold& taken = hold();
  taken.granted = now;
  taken.valid_until = std::min(taken.validity(result, context_.timing), ends_);
  const auto kind = taken.party.repeatable ? Token::Kind::kRepeatableHold : Token::Kind::kHold;
  Granted granted{encode_token(kind, taken.party.id, ends_at_, taken.members),
                  taken.members[acquire_.primary].fence, acquire_.arrived, taken.valid_until};
  for (size_t i = 0; i < taken.members.size(); ++i) {
    if (i == acquire_.primary && !acquire_.lists_primary) continue;
    granted.extra_fences.emplace_back(
        taken.members[i].key.text().substr(context_.settings.key_prefix.size()),
        taken.members[i].fence);
  }
  ++context_.stats.grants[static_cast<size_t>(taken.party.mode)];
  context_.stats.wait_seconds.add(now - acquire_.arrived);

  if (taken.party.watched) {
    tell(std::move(granted));
    const Time renew_at = Renewer::renewal_time(result, taken.valid_until, context_.timing);
    context_.start<Holder>(serial(), now, pass_caller(), std::move(taken), renew_at, ends_);
  } else {
    answer(std::move(granted));
    FixedLease::remember(context_, serial(), std::move(taken), result.expires(), now);
  }
  // The grant may be from before a loss of data that this broker has since heard of.
  if (Actor* next = missed_closing_ ? context_.find(serial()) : nullptr) next->on_closed(now);
}

void Waiter::give_up(Event::Body answer_for_caller, Time now) {
  leave_line(now);
  if (!strays_) hold().members.resize(taken_ + (in_redis_ ? 1 : 0));
  if (hold().members.empty()) {
    answer(std::move(answer_for_caller));
    return end();
  }
  context_.start<Release>(
      serial(), now, pass_caller(), std::move(hold()),
      Release::Terms{.answer = std::make_unique<Event::Body>(std::move(answer_for_caller))});
}

}  // namespace lockbroker::core
