#include "server/core/release.h"

#include <spdlog/spdlog.h>

#include <limits>

#include "server/core/context.h"
#include "server/core/fixed_lease.h"
#include "server/core/sticky/lender.h"
#include "server/core/waiter.h"

namespace lockbroker::core {

namespace {

using store::Outcome;

// It bounds the waste when another broker's writer is ahead of the readers.
constexpr size_t kMostNudged = 64;

}  // namespace

Release::Terms Release::Terms::asked_for(const Parting& parting, bool repeated) {
  return {.asked = true,
          .keep = parting.keep,
          .answer = parting.refusal ? std::make_unique<Event::Body>(*parting.refusal) : nullptr,
          .repeated = repeated};
}

Release::Release(Context& context, store::Serial serial, Caller caller, Hold&& hold, Terms terms)
    : Task(context, serial, caller), hold_(std::move(hold)), terms_(std::move(terms)) {
  count_names(hold_);
}

Release::~Release() {
  if (has_started()) --context_.releases;
}

void Release::step(Time now) {
  if (awaits_redis()) return;
  if (return_to_lender(now)) {
    answer(terms_.answer ? std::move(*terms_.answer) : Released{true});
    return end();
  }
  if (now < terms_.not_before) return wake_at(terms_.not_before);
  if (terms_.lost) leave_stream();
  if (!has_started()) ++context_.releases;
  started_ = std::min(started_, now);
  // A stream that ends may leave very many. Sent at once, they would pass the memory budget and
  // keep renewals waiting, so they take turns with those.
  const bool takes_turn = stream() == nullptr;
  if (takes_turn && !context_.begin_renewal(*this, Urgency::kQueue)) return;
  sent_ = now;
  const auto op_of = [&](size_t member) { return op(member, now); };
  const auto done = reply_to([this](const store::Result& result) { on_result(result); });
  if (takes_turn) {
    submit_all(context_.locks, hold_.members.size(), op_of, context_.ending_renewal(*this, done));
  } else {
    submit_all(context_.locks, hold_.members.size(), op_of, done);
  }
  if (terms_.keep > Millis(0)) return;
  for (const Member& member : hold_.members) nudge_waiters(member.key, now);
}

bool Release::return_to_lender(Time now) {
  Lender* lender = Lender::of(context_, hold_);
  if (lender == nullptr) return false;
  if (terms_.lost || terms_.keep > Millis(0)) {
    lender->settle(serial(), now);
    return false;
  }
  return lender->take_back(serial(), now);
}

// If the next waiter is ours, or the next run of readers, it is granted in the same batch.
void Release::nudge_waiters(const Key& key, Time now) {
  size_t readers = 0;
  context_.lines.visit_queued(key, [&](Actor& actor) {
    auto& waiter = static_cast<Waiter&>(actor);
    const bool reads = waiter.mode() == Mode::kShared;
    if (reads ? hold_.party.mode == Mode::kShared : readers > 0) return false;
    waiter.nudge(now);
    return reads && ++readers < kMostNudged;
  });
}

store::Op Release::op(size_t member, Time now) const {
  const bool shared_id = hold_.party.repeatable && !terms_.asked;
  store::Op op = hold_.op(shared_id ? store::Verb::kUndo : store::Verb::kRelease, serial(), member);
  op.keep = terms_.keep;
  op.attempt = std::numeric_limits<uint16_t>::max();
  op.restorable = now < hold_.valid_until;
  return op;
}

// The client has gone on with the hold or the wait on another stream.
void Release::on_notice(store::Notice notice, Time /*now*/) {
  if (notice != store::Notice::kMoved || !terms_.lost) return;
  leave_stream();
  end();
}

void Release::release(const Parting& /*parting*/, Time now) {
  if (!std::exchange(terms_.lost, false)) return;
  terms_.answer = std::make_unique<Event::Body>(Released{false});
  terms_.not_before = now;
  wake_at(Time::max());
  step(now);
}

void Release::orphan(Ending ending, Time now) {
  if (ending != Ending::kLetGo && terms_.lost) return;
  leave_stream();
  release({}, now);
}

void Release::shut_down(Time /*now*/) {}

void Release::on_result(const store::Result& result) {
  const Time now = result.now;
  const bool settled = result.outcome == Outcome::kDone || result.outcome == Outcome::kGone ||
                       result.outcome == Outcome::kMoved;
  if (!settled || result.may_have_run) return on_failure(result);
  // The token may be of a loan that its lender has yet to settle.
  const bool is_lent = result.lent && hold_.party.is_loan() && !hold_.owned;
  if (result.outcome == Outcome::kGone && is_lent && await_lender(started_, now)) return;

  const bool was_valid = started_ < std::exchange(hold_.valid_until, Time::min());
  // A try that got no answer may be what ended it.
  const bool was_held = result.outcome == Outcome::kDone || (retried_ && was_valid);
  if (was_valid && result.outcome == Outcome::kGone && !was_held && terms_.asked &&
      hold_.party.watched) {
    ++context_.stats.losses[static_cast<size_t>(Loss::kGone)];
    context_.observer.note_loss(hold_, describe(Loss::kGone), now);
    const LogFields fields = context_.observer.fields_of(hold_, "gone");
    spdlog::warn("lost {}: Redis no longer had it when it was released (gone)", hold_.describe());
  }
  if (std::exchange(terms_.may_be_resumed, false) && result.outcome != Outcome::kMoved) {
    context_.observer.note_loss(hold_, "its client went away without releasing it", now);
  }
  const bool kept_by_earlier_try =
      retried_ && terms_.keep > Millis(0) && result.kept_for > Millis(0);
  answer(terms_.answer ? std::move(*terms_.answer)
                       : Released{was_held || terms_.repeated || kept_by_earlier_try});
  if (was_held && terms_.keep > Millis(0)) {
    hold_.learn_party(result);
    return context_.start<FixedLease>(serial(), now, std::move(hold_), now + terms_.keep, true);
  }
  if (sent_ >= hold_.doubt_until) return end();
  wake_at(terms_.not_before = hold_.doubt_until);
}

void Release::on_failure(const store::Result& result) {
  const Time now = result.now;
  const Timing& timing = context_.timing;
  const bool hopeless = result.outcome == Outcome::kImpossible;
  if (terms_.answer) {
    answer(std::move(*terms_.answer));
  } else if (hopeless) {
    answer(failed(result));
  } else if (now > started_ + timing.patience()) {
    answer(Failed{
        Refusal::kUnavailable,
        "Redis has not confirmed the release, and the broker keeps trying: " + result.detail});
  }
  // By then the hold has most likely expired.
  if (hopeless || now > std::max(hold_.valid_until, started_) + 6 * timing.lease) return end();
  const bool soon = !std::exchange(retried_, true) && result.outcome == Outcome::kInterrupted;
  wake_at(soon ? now : next_multiple(now, timing.retry_period()));
}

}  // namespace lockbroker::core
