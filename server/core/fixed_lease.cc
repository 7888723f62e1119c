#include "server/core/fixed_lease.h"

#include <spdlog/spdlog.h>

#include "server/core/context.h"

namespace lockbroker::core {

using store::Outcome;

FixedLease::FixedLease(Context& context, store::Serial serial, Hold hold, Time expires, bool kept)
    : Actor(context, serial), hold_(std::move(hold)), expires_(expires), kept_(kept) {
  count_names(hold_);
  hold_.party.watched = false;
  if (kept_) return;
  FixedLease*& listed = context_.fixed_leases[hold_.party.id];
  if (listed != nullptr) {
    listed->listed_ = false;
    context_.held_names -= listed->names();
    listed->end();
  } else {
    ++context_.holds;
  }
  context_.held_names += names();
  listed = this;
  listed_ = true;
}

FixedLease::~FixedLease() { unlist(); }

void FixedLease::remember(Context& context, store::Serial serial, Hold hold, Time expires,
                          Time now) {
  if (const FixedLease* known = find(context, hold)) {
    expires = std::max(expires, known->expires_);
    hold.valid_until = std::max(hold.valid_until, known->hold_.valid_until);
    hold.granted = known->hold_.granted;
  }
  context.start<FixedLease>(serial, now, std::move(hold), expires, false);
}

FixedLease* FixedLease::find(const Context& context, const Hold& hold) {
  const auto found = context.fixed_leases.find(hold.party.id);
  if (found == context.fixed_leases.end()) return nullptr;
  const auto same = [](const Member& a, const Member& b) {
    return a.fence == b.fence && a.key == b.key;
  };
  return std::ranges::equal(found->second->hold_.members, hold.members, same) ? found->second
                                                                              : nullptr;
}

Hold FixedLease::take(Time now) {
  context_.stats.hold_seconds.add(now - hold_.granted);
  context_.observer.note_release(hold_, now);
  unlist();
  return std::move(hold_);
}

void FixedLease::step(Time now) {
  if (now >= expires_) {
    if (!kept_ && now - hold_.granted > insight::kNotable) {
      context_.observer.note_loss(
          hold_, "its lease ran out, unless another broker renewed or released it", now);
    }
    return forget();
  }
  // Once a lease, so as to forget a hold that was released through another broker.
  if (check_at_ == Time::min()) check_at_ = kept_ ? Time::max() : now + context_.timing.lease;
  if (now < check_at_) return wake_at(std::min(check_at_, expires_));
  wake_at(expires_);
  const Urgency urgency = kept_ ? Urgency::kKeep : Urgency::kHold;
  if (awaits_redis() || !context_.begin_renewal(*this, urgency)) return;
  check_at_ = Time::min();
  const auto make_op = [&](size_t member) {
    store::Op op = hold_.op(kept_ ? store::Verb::kRelease : store::Verb::kRenew, serial(), member);
    (kept_ ? op.keep : op.lease) = std::chrono::ceil<Millis>(expires_ - now);
    op.restorable = op.only_checks = true;
    return op;
  };
  submit_all(context_.locks, hold_.members.size(), make_op,
             context_.ending_renewal(
                 *this, reply_to([this](const store::Result& result) { on_checked(result); })));
}

void FixedLease::on_checked(const store::Result& result) {
  const bool gone = result.outcome == Outcome::kGone;
  if (gone && !kept_) return forget();
  if (result.may_have_run || (!gone && result.outcome != Outcome::kDone)) {
    check_at_ = next_multiple(result.now, context_.timing.retry_period());
  }
  step(result.now);
}

void FixedLease::on_notice(store::Notice notice, Time /*now*/) {
  if (notice != store::Notice::kEvicted) return;
  if (!kept_) {
    ++context_.stats.losses[static_cast<size_t>(Loss::kForced)];
    const LogFields fields = context_.observer.fields_of(hold_, "forced");
    spdlog::warn("lost {}: it was force-released (forced)", hold_.describe());
  }
  forget();
}

void FixedLease::on_closed(Time now) {
  if (!hold_.is_closed(context_.locks, now)) return;
  check_at_ = now;
  wake_at(now);
}

void FixedLease::unlist() {
  if (!std::exchange(listed_, false)) return;
  context_.fixed_leases.erase(hold_.party.id);
  --context_.holds;
  context_.held_names -= names();
}

void FixedLease::forget() {
  unlist();
  end();
}

Renewal::Renewal(Context& context, store::Serial serial, Caller caller, Token token, Millis lease)
    : Task(context, serial, caller), ends_at_(token.ends_at), hold_(Hold::from(std::move(token))) {
  if (const FixedLease* known = FixedLease::find(context, hold_)) hold_ = known->hold();
  hold_.owned = false;
  hold_.lease = lease;
}

void Renewal::step(Time now) {
  started_ = std::min(started_, now);
  const bool restorable = now < hold_.valid_until && FixedLease::find(context_, hold_) != nullptr;
  const auto make_op = [&](size_t member) {
    store::Op op = hold_.op(store::Verb::kRenew, serial(), member);
    op.ends_at = ends_at_;
    op.restorable = restorable;
    return op;
  };
  submit_all(context_.locks, hold_.members.size(), make_op,
             reply_to([this](const store::Result& result) { on_result(result); }));
}

void Renewal::orphan(Ending /*ending*/, Time /*now*/) {
  leave_stream();
  end();
}

void Renewal::on_result(const store::Result& result) {
  const Time now = result.now;
  const Timing& timing = context_.timing;
  const Time valid_until = hold_.validity(result, timing);
  if (result.outcome == Outcome::kDone && valid_until > now) {
    ++context_.stats.renewals;
    answer(Renewed{{valid_until}});
    hold_.learn_party(result);
    hold_.granted = now - result.age;
    hold_.valid_until = valid_until;
    FixedLease::remember(context_, serial(), std::move(hold_), result.expires(), now);
    // The answer may be from before a loss of data that this broker has since heard of.
    if (Actor* lease = context_.find(serial())) lease->on_closed(now);
    return;
  }
  // The token may be of a loan that its lender has yet to settle.
  if (result.lent && hold_.party.is_loan() && await_lender(started_, now)) return;
  // In a quiet period, the broker that granted the hold may be about to restore it.
  const bool passing = result.outcome == Outcome::kInterrupted ||
                       result.outcome == Outcome::kClosed || result.outcome == Outcome::kDone;
  if (passing && now < started_ + timing.patience()) {
    return wake_at(next_multiple(now, timing.retry_period() / 4));
  }
  answer(failed(result));
  end();
}

}  // namespace lockbroker::core
