#include "server/core/holder.h"

#include <spdlog/spdlog.h>

#include "server/core/context.h"
#include "server/core/release.h"
#include "server/core/sticky/lender.h"

namespace lockbroker::core {

void Holder::renew(Reply done, Time now) {
  if (Lender* lender = Lender::of(context_, hold_)) lender->settle(serial(), now);
  const bool is_first = now - hold_.granted < std::min(hold_.lease, context_.timing.lease) / 2;
  const auto make_op = [&](size_t member) {
    store::Op op =
        hold_.op(is_resuming() ? store::Verb::kResume : store::Verb::kRenew, serial(), member);
    op.restorable = now < hold_.valid_until;
    op.names_task = is_first && hold_.owner && !hold_.owner->task.text().empty();
    return op;
  };
  submit_all(context_.locks, hold_.members.size(), make_op, std::move(done));
}

void Holder::on_notice(store::Notice notice, Time now) {
  if (notice == store::Notice::kRecalled) return renew_now(now);
  if (notice == store::Notice::kEvicted) return lose(Loss::kForced, now);
  if (notice == store::Notice::kMoved) {
    answer(Lost{Loss::kGone});
    return end();
  }
  if (notice != store::Notice::kReleased) return;
  if (stream()->resumable) return lose(Loss::kReleased, now);
  note_release(now);
  answer(Released{true});
  end();
}

void Holder::on_closed(Time now) {
  if (hold_.is_closed(context_.locks, now)) renew_now(now);
}

void Holder::release(const Parting& parting, Time now) {
  note_release(now);
  context_.start<Release>(serial(), now, pass_caller(), std::move(hold_),
                          Release::Terms::asked_for(parting));
}

void Holder::orphan(Ending ending, Time now) {
  if (ending == Ending::kLetGo) {
    note_release(now);
    leave_stream();
    return context_.start<Release>(serial(), now, Caller{}, std::move(hold_), Release::Terms{});
  }
  if (!stream()->resumable) {
    if (ending == Ending::kSilent) return lose(Loss::kSilent, now);
    note_end(now);
    context_.observer.note_loss(hold_, "its stream was cut", now);
    const LogFields fields = context_.observer.fields_of(hold_, "cut");
    spdlog::info("{} will run out, unless its client proves to be dead: its stream was cut",
                 hold_.describe());
  }
  free_after(hold_.promised + hold_.grace(hold_.promised, *stream(), context_.timing), now,
             stream()->resumable);
}

void Holder::on_lost(Loss cause, Time now) {
  note_end(now);
  if (cause != Loss::kForced) context_.observer.note_loss(hold_, describe(cause), now);
  if (cause == Loss::kShutdown) {
    leave_stream();
    return end();
  }
  // Even a hold that is gone may have left other names, or a minority of its Redlock nodes.
  hold_.valid_until = Time::min();
  free_after(hold_.promised, now);
}

void Holder::free_after(Time deadline, Time now, bool may_be_resumed) {
  const Duration held = deadline >= hold_.ends ? hold_.ends - hold_.granted : hold_.lease;
  const Time not_before =
      deadline + context_.timing.allowance(std::min<Duration>(held, hold_.lease));
  context_.start<Release>(
      serial(), now, pass_caller(), std::move(hold_),
      Release::Terms{.not_before = not_before, .lost = true, .may_be_resumed = may_be_resumed});
}

void Holder::note_release(Time now) {
  note_end(now);
  context_.observer.note_release(hold_, now);
}

void Holder::note_end(Time now) { context_.stats.hold_seconds.add(now - hold_.granted); }

}  // namespace lockbroker::core
