#include "server/core/line.h"

#include <absl/container/flat_hash_set.h>

#include "server/base/bytes.h"
#include "server/core/context.h"

// A waiter's step only submits an operation, so a line does not change while it is walked.
namespace lockbroker::core {
namespace {

using store::Outcome;

constexpr Millis kLife{3000};
// A broker with more lines re-checks each less often, and asks for a life that is as much longer.
constexpr size_t kLinesPerRecheck = 10'000;

}  // namespace

bool Line::join(Waiter& waiter, const store::Result& refusal) {
  const Time now = refusal.now;
  const bool is_new = waiters_.try_emplace(waiter.serial(), &waiter).second;
  if (!refusal.has_place && !parked_) {
    parked_ = context_.locks.listen(store::Topic::kFreed, key_.text(),
                                    [this](Time heard) { first().step(heard); });
    // The queue has gone, and any others that had a place in it are asleep.
    if (std::exchange(life_, 0) != 0) ask_again(&waiter, now);
  } else if (refusal.has_place && parked_) {
    parked_.reset();
    ask_again(&waiter, now);
  }
  if (refusal.life != 0) {
    note_life(refusal.life, &waiter, now);
    if (recheck_at_ == Time::max()) recheck_by(next_multiple(now + kLineRecheck, kRecheckGrid));
    if (refusal.outcome == Outcome::kQueued && refusal.retry_in > Millis(0)) {
      recheck_by(now + refusal.retry_in);
    }
  }
  return is_new;
}

void Line::leave(const Waiter& waiter, Time now) {
  const bool was_first = &first() == &waiter;
  waiters_.erase(waiter.serial());
  if (waiters_.empty()) {
    parked_.reset();
    end();
  } else if (parked_ && was_first) {
    first().step(now);
  }
}

void Line::recheck_now(Time now) { life_ == 0 ? first().step(now) : recheck_by(now); }

void Line::recheck_by(Time due) { wake_at(recheck_at_ = std::min(recheck_at_, due)); }

// Redis may have gone back to a time when it knew this life, but not all of its waiters.
void Line::on_closed(Time now) {
  if (life_ != 0 && context_.locks.is_closed(key_.text(), now)) life_ = kDoubted;
}

void Line::step(Time now) {
  if (life_ == 0) recheck_at_ = Time::max();
  if (now < recheck_at_) return wake_at(recheck_at_);
  if (awaits_redis() || !context_.begin_renewal(*this, Urgency::kQueue)) return;
  const auto slowing = static_cast<int64_t>(1 + (context_.lines.size() - 1) / kLinesPerRecheck);
  wake_at(recheck_at_ = next_multiple(now + kLineRecheck * slowing, kRecheckGrid));
  const store::Serial serial = first().serial();
  context_.locks.submit(
      {.verb = store::Verb::kRecheck,
       .serial = serial,
       .party = first().party(),
       .lease = kLife * slowing,
       .key = key_,
       .cursor = {bookmark_.data(), bookmark_.size()},
       .done = context_.ending_renewal(*this, reply_to([this, serial](const store::Result& result) {
         on_rechecked(serial, result);
       }))});
}

void Line::on_rechecked(store::Serial first, const store::Result& result) {
  const Time now = result.now;
  Time next = Time::max();
  if (is_fault(result.outcome)) {
    next = next_multiple(now, context_.timing.retry_period());
  } else if (result.outcome == Outcome::kQueued) {
    if (life_ != 0) note_life(result.life, nullptr, now);
    ByteReader review(result.cursor);
    review.fill(bookmark_);
    admit(review.rest(), now);
    if (result.retry_in > Millis(0)) next = now + result.retry_in;
  } else if (const auto found = waiters_.find(first);
             found != waiters_.end() && !found->second->is_asking()) {
    // Its place has gone, and not by its own doing, so the others' may have gone too.
    life_ = 0;
    ask_again(nullptr, now);
  }
  recheck_by(next);
}

void Line::note_life(int64_t life, const Waiter* informed, Time now) {
  const int64_t known = std::exchange(life_, life);
  if (known != 0 && known != life) ask_again(informed, now);
}

void Line::ask_again(const Waiter* except, Time now) {
  for (const auto& [serial, waiter] : waiters_) {
    if (waiter != except) waiter->step(now);
  }
}

// Those whose id or re-entry key a holder has need not wait for their turn.
void Line::admit(std::string_view passes, Time now) {
  if (passes.empty()) return;
  absl::flat_hash_set<store::Id> known;
  for (ByteReader reader(passes); reader.left() > 0;) {
    store::Id pass{};
    reader.fill(pass);
    known.insert(pass);
  }
  for (const auto& [serial, waiter] : waiters_) {
    const store::Party& party = waiter->party();
    if (known.contains(party.reentry) || known.contains(party.id)) waiter->nudge(now);
  }
}

}  // namespace lockbroker::core
