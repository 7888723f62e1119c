#include "server/core/sticky/lender.h"

#include <algorithm>

#include "server/core/context.h"
#include "server/core/release.h"

namespace lockbroker::core {
namespace {

using store::Outcome;

// A longer hold gains little from being a loan, and as a hold of its own it can be inspected.
constexpr Millis kLongestLoan{50};
// How long the loans of a lender that has retired may keep the next one waiting.
constexpr Millis kLastCall{3};
// A lock in use is renewed this often, which brings more fences and makes up for lost notices.
constexpr Millis kRenewalPeriod{50};

}  // namespace

Lender::Lender(Context& context, store::Serial serial, Actor& owner, Hold&& hold,
               const store::Result& result, Time turn_ends)
    : Actor(context, serial),
      owner_(owner),
      hold_(std::move(hold)),
      trip_(result.now - result.sent),
      turn_ends_(turn_ends),
      fence_(hold_.members[0].fence) {
  ++context_.releases;  // so that a broker that is stopping gives it back first
  note_confirmed(result);
}

Lender::~Lender() { --context_.releases; }

Lender* Lender::of(const Context& context, const Hold& loan) {
  return loan.lent_by == 0 ? nullptr : dynamic_cast<Lender*>(context.find(loan.lent_by));
}

void Lender::step(Time now) {
  if (recalled_ && now >= turn_ends_) retire(now);
  if (is_retired() && now >= retired_at_ + kLastCall) settle_all(now);
  while (!loans_.empty() && loans_.begin()->second.due <= now) settle(loans_.begin()->first, now);
  if (now >= retry_at_) {
    retry_at_ = Time::max();
    for (auto& [serial, loan] : settling_) {
      if (loan.due != Time::max()) send(serial, loan, now);
    }
  }
  Time due = retry_at_;
  if (!loans_.empty()) due = std::min(due, loans_.begin()->second.due);
  if (!loans_.empty() && is_retired()) due = std::min(due, retired_at_ + kLastCall);
  if (recalled_ && !is_retired()) due = std::min(due, turn_ends_);
  wake_by(due);
  owner_.step(now);
}

void Lender::on_notice(store::Notice notice, Time now) {
  if (notice == store::Notice::kRecalled) recall();
  if (notice == store::Notice::kEvicted) {
    retire(now);
    loans_.merge(settling_);
    for (const auto& [serial, loan] : std::exchange(loans_, {})) {
      if (Actor* holder = context_.find(serial)) holder->on_notice(notice, now);
    }
  }
  step(now);
}

void Lender::on_closed(Time now) {
  if (!hold_.is_closed(context_.locks, now)) return;
  retire(now);
  settle_all(now);
  step(now);
}

// Readers who are let in together share a fence. A writer never gets the lender's own, so that
// a force-release by that writer's fence spares those who come after it.
bool Lender::needs_fence(Mode mode) const {
  return is_exclusive() && (mode == Mode::kExclusive || lent_as_ != Mode::kShared);
}

bool Lender::prepare_loan(Mode mode, Time now) {
  const bool turn_is_over = recalled_ && lent_as_ && now >= turn_ends_;
  if (turn_is_over || (mode == Mode::kExclusive && !is_exclusive())) retire(now);
  if (is_retired() || excludes(mode)) return false;
  if (now >= renew_at_ || (needs_fence(mode) && fence_ >= refill_at_)) renew();
  return now < lends_until_ && (!needs_fence(mode) || fence_ < last_fence_);
}

void Lender::lend(store::Serial serial, Caller caller, Acquire&& acquire, Time now) {
  Hold& hold = acquire.hold;
  if (needs_fence(hold.party.mode)) ++fence_;
  lent_as_ = hold.party.mode;
  hold.members[0].fence = fence_;
  hold.party.lender = hold_.party.id;
  hold.lent_by = this->serial();
  hold.valid_until = hold_.valid_until;
  if (acquire.max_hold > Millis(0)) {
    hold.ends = now + acquire.max_hold;
    hold.ends_at = confirmed_.granted_at +
                   (confirmed_.age + std::chrono::floor<Millis>(hold.ends - hold_.granted)).count();
  }
  loans_.try_emplace(serial, Loan{hold, now + kLongestLoan});
  wake_by(recalled_ ? std::min(turn_ends_, now + kLongestLoan) : now + kLongestLoan);
  ++context_.stats.loans;
  confirmed_.now = now;
  grant(context_, serial, caller, std::move(acquire), confirmed_);
}

bool Lender::take_back(store::Serial loan, Time now) {
  const bool is_local = loans_.erase(loan) > 0;
  settling_.erase(loan);
  // Otherwise the loan's release must reach Redis before the lender's.
  is_local ? owner_.step(now) : wake_by(now);
  return is_local;
}

void Lender::settle(store::Serial loan, Time now) {
  auto node = loans_.extract(loan);
  if (node.empty()) return;
  if (is_exclusive()) retire(now);
  send(loan, settling_.insert(std::move(node)).position->second, now);
}

void Lender::give_back(Time now) {
  hold_.valid_until = Time::min();  // nobody relies on it, so it is not worth restoring
  context_.start<Release>(serial(), now, Caller{}, std::move(hold_), Release::Terms{});
}

void Lender::note_confirmed(const store::Result& result) {
  const Time now = result.now;
  confirmed_ = result;
  hold_.granted = now;
  hold_.valid_until = hold_.validity(result, context_.timing);
  // A loan starts with most of a lease ahead of it, as any grant does.
  lends_until_ = now + std::min<Duration>(Timing::grant_window(context_.timing.lease),
                                          (hold_.valid_until - now) / 8);
  renew_at_ = now + std::min<Duration>(kRenewalPeriod, (lends_until_ - now) / 2);
  last_fence_ = std::max({last_fence_, fence_, result.last_fence});
  refill_at_ = fence_ + (last_fence_ - fence_) / 8;
  if (result.awaited) recall();
}

void Lender::renew() {
  if (std::exchange(renewing_, true)) return;
  store::Op op = hold_.op(store::Verb::kRenew, serial(), 0);
  op.done = reply_to([this](const store::Result& result) { on_renewed(result); });
  context_.locks.submit(std::move(op));
}

void Lender::on_renewed(const store::Result& result) {
  const Time now = result.now;
  renewing_ = false;
  if (result.outcome == Outcome::kDone && hold_.validity(result, context_.timing) > now &&
      !hold_.is_closed(context_.locks, now)) {
    note_confirmed(result);
  } else {
    retire(now);
    settle_all(now);
  }
  step(now);
}

void Lender::recall() {
  if (!std::exchange(recalled_, true)) ++context_.stats.recalls;
}

void Lender::retire(Time now) {
  if (is_retired()) return;
  retired_at_ = now;
  if (!loans_.empty()) wake_by(now + kLastCall);
}

void Lender::settle_all(Time now) {
  while (!loans_.empty()) settle(loans_.begin()->first, now);
}

void Lender::send(store::Serial serial, Loan& loan, Time now) {
  loan.due = Time::max();
  store::Op op = loan.hold.op(store::Verb::kResume, serial, 0);
  op.restorable = now < loan.hold.valid_until;
  op.done = reply_to([this, serial](const store::Result& result) { on_settled(serial, result); });
  context_.locks.submit(std::move(op));
}

void Lender::on_settled(store::Serial serial, const store::Result& result) {
  const Time now = result.now;
  const auto loan = settling_.find(serial);
  if (loan == settling_.end()) return;
  const bool gone = result.outcome == Outcome::kGone;
  if (gone || result.outcome == Outcome::kDone || result.outcome == Outcome::kMoved ||
      now >= confirmed_.expires()) {
    settling_.erase(loan);
  } else {
    retry_at_ = loan->second.due = next_multiple(now, context_.timing.retry_period() / 2);
  }
  if (gone) retire(now);
  if (Actor* holder = gone ? context_.find(serial) : nullptr) {
    holder->on_notice(store::Notice::kRecalled, now);
  }
  step(now);
}

}  // namespace lockbroker::core
