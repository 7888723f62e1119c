#include "server/core/sticky/desk.h"

#include <algorithm>

#include "server/core/context.h"
#include "server/core/sticky/borrower.h"
#include "server/core/sticky/lender.h"
#include "server/core/waiter.h"
#include "server/store/ids.h"

namespace lockbroker::core {
namespace {

constexpr Millis kLongestIdle{100};
constexpr Millis kShortestTurn{1};
constexpr Millis kLongestTurn{8};

// Served plainly, each further caller would have kept the other brokers waiting for a hand-over,
// which takes a trip and a half or more. So a turn of this length lengthens nobody's wait.
Duration turn_for(size_t callers, Duration trip) {
  const auto saved = static_cast<int>(std::clamp<size_t>(callers, 1, 1000) - 1);
  return std::clamp<Duration>(trip * saved * 5 / 4, kShortestTurn, kLongestTurn);
}

}  // namespace

Desk::Desk(Context& context, store::Serial serial, Key key, const Habit& habit)
    : Actor(context, serial), key_(std::move(key)), habit_(habit) {
  has_client = false;
  context_.desks[key_.text()] = this;
}

Desk* Desk::open_for(Context& context, const Acquire& acquire, Time now) {
  const Hold& hold = acquire.hold;
  const bool is_ordinary = hold.members.size() == 1 && hold.party.mode != Mode::kSemaphore &&
                           hold.lease == context.timing.lease;
  const bool may_be_in_redis = hold.generation > 0 || hold.party.repeatable;
  if (!is_ordinary || may_be_in_redis || !context.settings.redlock_nodes.empty() ||
      context.borrowers >= context.settings.limits.waiters) {
    return nullptr;
  }
  const Key& key = hold.members[0].key;
  if (const auto found = context.desks.find(key.text()); found != context.desks.end()) {
    return found->second;
  }
  const Habit habit = context.habits.of(key);
  if (now >= acquire.deadline && habit.is_contended(now)) return nullptr;
  return &context.make<Desk>(context.new_serial(), key, habit);
}

bool Desk::prepare_reentry(const Context& context, const Hold& hold, Time now) {
  bool reenters = false;
  for (const Member& member : hold.members) {
    const store::Serial holder = context.reentries.first_holder(member.key, hold.party.reentry);
    if (holder == 0) continue;
    reenters = true;
    const auto desk = context.desks.find(member.key.text());
    if (desk != context.desks.end() && desk->second->lender_ != nullptr) {
      desk->second->lender_->settle(holder, now);
    }
  }
  return reenters;
}

void Desk::step(Time now) {
  if (has_events()) on_refused(std::get<Failed>(pop().body), now);
  serve(now);
  const bool lends = lender_ != nullptr && lender_->has_loans();
  if (!lends && borrowers_.empty() && !std::exchange(idle_, true)) habit_.idle_since = now;
  if (lender_ != nullptr && lender_->is_recalled()) habit_.contended_at = now;
  if (lender_ != nullptr && !lends) {
    const Time until = lender_->is_retired() ? now : idle_ ? keep_until(now) : Time::max();
    until <= now ? std::exchange(lender_, nullptr)->give_back(now) : wake_by(until);
  }
  if (lender_ != nullptr) return;
  if (asking_ != Asking::kNo && (borrowers_.empty() || head().mode() != asked_as_)) {
    stop_asking(now);
  }
  if (!borrowers_.empty()) {
    if (asking_ == Asking::kNo) ask(now);
    return;
  }
  context_.habits.note(key_, habit_);
  context_.desks.erase(key_.text());
  end();
}

void Desk::join(Borrower& borrower, Time now) {
  habit_.gap = std::exchange(idle_, false) ? now - habit_.idle_since : Duration(0);
  borrowers_.try_emplace(borrowers_.end(), borrower.serial(), &borrower);
  step(now);
}

void Desk::on_overdue(Borrower& borrower, Time now) {
  if (asking_ == Asking::kOnce) return overdue_.push_back(borrower.serial());
  const bool busy = excludes(borrower.mode());
  leave(borrower, now);
  busy ? borrower.refuse_as_busy(now) : borrower.go_plain(now);
}

void Desk::leave(const Borrower& borrower, Time now) {
  borrowers_.erase(borrower.serial());
  step(now);
}

void Desk::on_taken(store::Serial serial, Hold&& hold, const store::Result& result) {
  const Time now = result.now;
  tasks.clear();
  asking_ = Asking::kNo;
  lender_ = &context_.make<Lender>(serial, *this, std::move(hold), result,
                                   now + turn_for(borrowers_.size(), now - result.sent));
  step(now);
  for (const store::Serial late : std::exchange(overdue_, {})) {
    if (const auto found = borrowers_.find(late); found != borrowers_.end()) {
      on_overdue(*found->second, now);
    }
  }
}

bool Desk::excludes(Mode mode) const { return lender_ != nullptr && lender_->excludes(mode); }

void Desk::serve(Time now) {
  while (!borrowers_.empty()) {
    Borrower& next = head();
    const bool reenters = prepare_reentry(context_, next.acquire().hold, now);
    if (!reenters && (lender_ == nullptr || !lender_->prepare_loan(next.mode(), now))) return;
    borrowers_.erase(borrowers_.begin());
    reenters ? next.go_plain(now) : next.borrow(*lender_, now);
  }
}

// The broker keeps its place in Redis's queue while its callers come and go.
void Desk::ask(Time now) {
  const Acquire& first = head().acquire();
  asking_ = now >= first.deadline ? Asking::kOnce : Asking::kUntilGranted;
  asked_as_ = head().mode();
  asked_at_ = now;
  Acquire acquire{.hold = {.party = {.id = store::random_id(),
                                     .mode = asked_as_,
                                     .watched = true,
                                     .lends = true},
                           .owned = true,
                           .members = {{key_}},
                           .lease = first.hold.lease},
                  .arrived = first.arrived,
                  .deadline = asking_ == Asking::kOnce ? now : Time::max()};
  context_.start<Waiter>(context_.new_serial(), now, Caller{this, 0}, std::move(acquire));
}

void Desk::stop_asking(Time now) {
  asking_ = Asking::kNo;
  if (!tasks.empty()) tasks.begin()->second->orphan(Ending::kLetGo, now);
  for (const store::Serial late : std::exchange(overdue_, {})) {
    if (auto node = borrowers_.extract(late)) node.mapped()->go_plain(now);
  }
}

// Whoever the refusal may not be true for asks for itself.
void Desk::on_refused(const Failed& refusal, Time now) {
  habit_.contended_at = now;
  if (std::exchange(asking_, Asking::kNo) == Asking::kUntilGranted) {
    for (const auto& [serial, borrower] : std::exchange(borrowers_, {})) borrower->go_plain(now);
  }
  for (const store::Serial late : std::exchange(overdue_, {})) {
    auto node = borrowers_.extract(late);
    if (node.empty()) continue;
    Borrower& borrower = *node.mapped();
    const bool may_differ = borrower.may_reenter() || borrower.mode() != asked_as_ ||
                            borrower.acquire().arrived > asked_at_;
    const bool asks_itself = may_differ && refusal.refusal == Refusal::kBusy;
    asks_itself ? borrower.go_plain(now) : borrower.refuse(refusal, now);
  }
}

// It is kept only if the next caller is likely to come sooner than keeping it may delay others.
Time Desk::keep_until(Time now) const {
  Duration patience = kLongestIdle;
  if (habit_.is_contended(now)) patience = std::min(patience, lender_->trip() * 2);
  if (lender_->is_recalled()) patience = std::min(patience, lender_->trip() / 2);
  return habit_.gap < patience ? habit_.idle_since + patience : now;
}

}  // namespace lockbroker::core
