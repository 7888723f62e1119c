#include "server/core/waiter.h"

#include <algorithm>

#include "server/core/context.h"
#include "server/core/release.h"
#include "server/store/ids.h"

namespace lockbroker::core {

namespace {

using store::Outcome;
using store::Result;

// As long as Redis keeps the place of a waiter whose broker has fallen silent.
constexpr Millis kShortBreak{3000};

}  // namespace

Waiter::Waiter(Context& context, store::Serial serial, Caller caller, Acquire&& acquire)
    : Task(context, serial, caller),
      acquire_(std::move(acquire)),
      claim_(context, *this, acquire_.arrived, acquire_.deadline),
      waits_since_(acquire_.arrived),
      waiting_(context.observer, *this) {
  ++context_.acquires;
  count_names(hold());
}

Waiter::~Waiter() { --context_.acquires; }

void Waiter::step(Time now) {
  meanwhile_.woken = awaits_redis();
  if (meanwhile_.woken) return;
  wake_at(Time::max());
  if (has_all() || now >= renew_at_) return renew_taken();
  // A repeat of a request_id could come to rely on a name that is taken and then given back.
  // A command that is sent again may have a place in a queue, which such a try would give up.
  const bool may_try_rest =
      rest_ == Rest::kUntried && !hold().party.repeatable && hold().generation == 0;
  if (may_try_rest && taken_ > 0 && hold().members.size() - taken_ > 1) return try_rest();
  claim_next(now);
}

void Waiter::nudge(Time now) {
  if (awaits_redis()) return;
  claim_.note_turn();
  step(now);
}

void Waiter::on_notice(store::Notice notice, Time now) {
  if (notice == store::Notice::kMoved) return release({}, now);
  if (notice == store::Notice::kWake) claim_.note_turn();
  if (notice != store::Notice::kWake && taken_ > 0) renew_at_ = now;
  step(now);
}

void Waiter::on_closed(Time /*now*/) { meanwhile_.closed = awaits_redis(); }

void Waiter::release(const Parting& parting, Time now) {
  meanwhile_.cancelled = parting;
  if (!awaits_redis()) withdraw(now);
}

void Waiter::orphan(Ending ending, Time now) {
  meanwhile_.cut = ending != Ending::kLetGo && stream() != nullptr && stream()->resumable &&
                   (meanwhile_.cut || !meanwhile_.cancelled);
  if (!meanwhile_.cut) leave_stream();
  release({}, now);
}

Stake Waiter::stake() const {
  return has_all() ? Stake{} : Stake{&acquire_.hold, taken_, waits_since_, claim_.is_in_line()};
}

// Part of a hold is never left for longer than a broker's lease.
Millis Waiter::taking_lease() const {
  const Hold& wanted = acquire_.hold;
  return wanted.members.size() > 1 ? std::min(wanted.lease, context_.timing.lease) : wanted.lease;
}

store::Op Waiter::acquire_op(size_t member) {
  store::Op op = hold().op(store::Verb::kAcquire, serial(), member);
  op.lease = taking_lease();
  return op;
}

// Tries all the other members in one trip. It waits for none, so it cannot deadlock.
void Waiter::try_rest() {
  rest_ = Rest::kTried;
  const auto results = std::make_shared<std::vector<Result>>(hold().members.size() - taken_);
  for (size_t i = 0; i < results->size(); ++i) {
    store::Op op = acquire_op(taken_ + i);
    claim_.prepare_try(op);
    op.done = reply_to([this, results, i](const Result& result) {
      (*results)[i] = result;
      if (!awaits_redis()) on_rest_tried(*results, result.now);
    });
    context_.locks.submit(std::move(op));
  }
}

// Keeps the members up to the first that it did not get, and gives back the rest.
void Waiter::on_rest_tried(const std::vector<Result>& results, Time now) {
  for (size_t member = taken_; const Result& result : results) {
    if (result.may_have_run) hold().doubt_until = now + context_.timing.void_after();
    if (result.outcome == Outcome::kDone && member == taken_) {
      note_taken(result);
    } else if (result.outcome == Outcome::kDone || result.may_have_run) {
      store::Op undo = hold().op(store::Verb::kUndo, serial(), member);
      undo.attempt = claim_.attempt();
      undo.done = [](const Result&) {};
      context_.locks.submit(std::move(undo));
      rest_ = Rest::kGivenBack;
    }
    ++member;
  }
  if (!has_all()) claim_.next_attempt();
  meanwhile_.cancelled ? withdraw(now) : step(now);
}

void Waiter::claim_next(Time now) {
  store::Op op = acquire_op(taken_);
  claim_.prepare_wait(op, now);
  op.done = reply_to([this](const Result& result) { on_claimed(result); });
  context_.locks.submit(std::move(op));
}

void Waiter::on_claimed(const Result& result) {
  const Time now = result.now;
  if (result.may_have_run) hold().doubt_until = now + context_.timing.void_after();
  claim_.note(result, now < hold().doubt_until);
  if (meanwhile_.cancelled) return withdraw(now);
  if (result.outcome == Outcome::kDone) return on_taken(result);
  // The store may be undoing this attempt, which must spare the next.
  if (!result.has_place && !claim_.next_attempt()) return start_afresh(now);
  if (!is_refusal(result.outcome)) return retry_or_fail(result);
  Claim::Next next = claim_.after_refusal(hold().members[taken_].key, result);
  if (auto* failure = std::get_if<Failed>(&next)) return give_up(std::move(*failure), now);
  meanwhile_.woken ? step(now) : wake_at(std::min(std::get<Time>(next), renew_at_));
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
  claim_.leave_line(hold().members[taken_].key, result.now);
  note_taken(result);
  alone ? finish(result) : step(result.now);
}

void Waiter::note_taken(const Result& result) {
  hold().ends = end_of(result);
  if (hold().ends != Time::max()) hold().ends_at = result.granted_at + acquire_.max_hold.count();
  hold().members[taken_++].fence = result.fence;
  waits_since_ = result.now;
  claim_.move_on();
  renew_at_ = std::min(renew_at_, result.sent + std::min(result.lease, taking_lease()) / 3);
}

void Waiter::renew_taken() {
  const bool complete = has_all();
  const auto make_op = [&](size_t member) {
    store::Op op = hold().op(store::Verb::kRenew, serial(), member);
    if (!complete) op.lease = taking_lease();
    if (complete && !hold().party.watched) op.ends_at = hold().ends_at;
    return op;
  };
  submit_all(context_.locks, taken_, make_op,
             reply_to([this](const Result& result) { on_renewed(result); }));
}

void Waiter::on_renewed(const Result& result) {
  const Time now = result.now;
  if (meanwhile_.cancelled) return withdraw(now);
  const bool complete = has_all();
  if (result.outcome == Outcome::kGone || result.outcome == Outcome::kClosed ||
      (complete && hold().ends <= now)) {
    return start_afresh(now);
  }
  if (result.outcome != Outcome::kDone) return retry_or_fail(result);
  if (!complete) {
    renew_at_ = result.sent + taking_lease() / 3;
    return claim_next(now);
  }
  if (hold().validity(result, context_.timing) <= now) return retry_or_fail(result);
  finish(result);
}

// What it has taken is of no use. Taking one lock again while holding later ones could deadlock,
// and under the same id a late release could free it. A command that may be sent again must keep
// its id, so its leftovers are undone instead.
void Waiter::start_afresh(Time now) {
  if (now >= acquire_.deadline) {
    return give_up(
        Failed{Refusal::kUnavailable, "the hold had ended by the time Redis confirmed it"}, now);
  }
  Acquire again = acquire_;
  for (Member& member : again.hold.members) member.fence = 0;
  const bool keeps_id = again.hold.party.repeatable || stream()->resumable;
  if (!keeps_id) again.hold.party.id = store::random_id();
  const Caller caller = pass_caller();
  // With this, Release only undoes what this serial has taken.
  hold().party.repeatable = keeps_id;
  give_up(Done{}, now);
  context_.make<Waiter>(context_.new_serial(), caller, std::move(again))
      .wake_at(now + context_.timing.retry_period() / 4);
}

void Waiter::retry_or_fail(const Result& result) {
  Claim::Next next = claim_.after_fault(result);
  if (auto* failure = std::get_if<Failed>(&next)) return give_up(std::move(*failure), result.now);
  wake_at(std::get<Time>(next));
}

void Waiter::finish(const Result& result) {
  grant(context_, serial(), pass_caller(), std::move(acquire_), result);
  // The grant may be from before a loss of data that this broker has since heard of.
  if (Actor* next = meanwhile_.closed ? context_.find(serial()) : nullptr)
    next->on_closed(result.now);
}

void Waiter::withdraw(Time now) {
  if (const auto& refusal = meanwhile_.cancelled->refusal) return give_up(*refusal, now);
  if (!meanwhile_.cut) return give_up(Released{}, now);
  stop_taking(now);
  if (hold().members.empty()) {
    leave_stream();
    return end();
  }
  context_.start<Release>(serial(), now, pass_caller(), std::move(hold()),
                          Release::Terms{.not_before = now + kShortBreak, .lost = true});
}

void Waiter::stop_taking(Time now) {
  if (!has_all()) claim_.leave_line(hold().members[taken_].key, now);
  // An earlier sending of the command may have got further than this one.
  if (rest_ == Rest::kGivenBack || hold().generation > 0) return;
  hold().members.resize(taken_ + (claim_.may_be_in_redis() ? 1 : 0));
}

void Waiter::give_up(Event::Body answer_for_caller, Time now) {
  // Done is the answer of one that starts afresh, and so goes on waiting.
  if (!std::holds_alternative<Done>(answer_for_caller)) {
    context_.observer.note_giving_up(*this, answer_for_caller, now);
  }
  stop_taking(now);
  if (hold().members.empty()) {
    answer(std::move(answer_for_caller));
    return end();
  }
  context_.start<Release>(
      serial(), now, pass_caller(), std::move(hold()),
      Release::Terms{.answer = std::make_unique<Event::Body>(std::move(answer_for_caller))});
}

}  // namespace lockbroker::core
