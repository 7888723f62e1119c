#include "server/core/holder.h"

#include <spdlog/spdlog.h>

#include "server/core/context.h"
#include "server/core/release.h"

namespace lockbroker::core {

void Holder::renew(Reply done) {
  const auto make_op = [&](size_t member) {
    store::Op op = hold_.op(store::Verb::kRenew, serial(), member);
    op.restorable = true;
    return op;
  };
  submit_all(context_.locks, hold_.members.size(), make_op, std::move(done));
}

void Holder::on_notice(store::Notice notice, Time now) {
  if (notice == store::Notice::kEvicted) return lose(Loss::kForced, now);
  if (notice != store::Notice::kReleased) return;
  note_end(now);
  answer(Released{true});
  end();
}

void Holder::on_closed(Time now) {
  if (hold_.is_closed(context_.locks, now)) renew_now(now);
}

void Holder::release(Millis keep, Time now) {
  note_end(now);
  context_.start<Release>(serial(), now, pass_caller(), std::move(hold_),
                          Release::Terms{.asked = true, .keep = keep});
}

void Holder::orphan(Ending ending, Time now) {
  note_end(now);
  leave_stream();
  if (ending != Ending::kCut) {
    // A silent client's own timer has ended the holds that it knew of, but not an unread grant.
    const Time not_before = ending == Ending::kSilent ? hold_.granted + context_.timing.lease : now;
    if (ending == Ending::kSilent) {
      spdlog::warn("lost {}: its client has stopped answering", hold_.describe());
    }
    return context_.start<Release>(serial(), now, Caller{}, std::move(hold_),
                                   Release::Terms{.not_before = not_before});
  }
  spdlog::warn("leaving {} to expire: its stream was cut, perhaps with the client unaware",
               hold_.describe());
  end();
}

void Holder::on_lost(Loss cause, Time now) {
  note_end(now);
  if (cause == Loss::kShutdown) {
    leave_stream();
    return end();
  }
  // Even a hold that is gone may have left other names, or a minority of its Redlock nodes.
  // The client may not have heard yet, and needs a moment to stop when it has.
  const Duration held = cause == Loss::kMaxHold ? now - hold_.granted : hold_.lease;
  const Time not_before = std::exchange(hold_.valid_until, Time::min()) +
                          context_.timing.allowance(std::min<Duration>(held, hold_.lease));
  context_.start<Release>(serial(), now, pass_caller(), std::move(hold_),
                          Release::Terms{.not_before = not_before, .lost = true});
}

void Holder::note_end(Time now) { context_.stats.hold_seconds.add(now - hold_.granted); }

}  // namespace lockbroker::core
