#include "server/core/renewer.h"

#include <spdlog/spdlog.h>

#include "server/core/context.h"

namespace lockbroker::core {
namespace {

// How long a client that has stalled past its deadline waits for the broker's word.
constexpr Millis kConfirmTime{5000};
constexpr size_t kFewTasks = 64;

// When to renew what Redis has just confirmed.
Time renewal_time(const store::Result& result, Time valid_until, const Timing& timing) {
  const Duration period = std::min(result.lease, timing.lease) / 3 + Millis(1);
  const Duration grid = period / 64;
  const Time usual = next_multiple(result.sent + period - grid, grid);
  if (valid_until < result.trusted_until) return usual;
  // The master has not been named lately, so the next renewal may be worth much more.
  return std::min(usual, result.now + std::max<Duration>((valid_until - result.now) / 2,
                                                         timing.retry_period()));
}

}  // namespace

Renewer::Renewer(Context& context, store::Serial serial, Caller caller, Hold&& hold,
                 const store::Result& result)
    : Task(context, serial, caller),
      hold_(std::move(hold)),
      renew_at_(renewal_time(result, hold_.valid_until, context.timing)),
      told_until_(hold_.promised),
      told_mark_(caller.stream->mark()) {
  ++context_.holds;
  count_names(hold_);
  context_.held_names += names();
}

Renewer::Renewer(Context& context, store::Serial serial, Caller caller, Hold&& hold, Time now)
    : Task(context, serial, caller),
      hold_(std::move(hold)),
      renew_at_(now),
      resume_by_(std::max(hold_.valid_until, now + kConfirmTime)),
      told_until_(Time::min()),
      told_mark_(caller.stream->mark()) {
  ++context_.holds;
  count_names(hold_);
  context_.held_names += names();
  hold_.granted = now;
  // No earlier stream can have promised more.
  const Millis longest = std::min(hold_.lease, context_.timing.lease);
  hold_.promised = now + longest - context_.timing.allowance(longest);
}

Renewer::~Renewer() {
  --context_.holds;
  context_.held_names -= names();
}

void Renewer::step(Time now) {
  if (now >= limit()) return lose(now >= hold_.ends ? Loss::kMaxHold : Loss::kUnreachable, now);
  tell_validity();
  if (now < renew_at_) return wake_at(std::min(renew_at_, limit()));
  wake_at(limit());
  const bool is_of_few = stream()->tasks.size() * hold_.members.size() < kFewTasks;
  const Urgency urgency = is_of_few ? Urgency::kOneOfFew : Urgency::kHold;
  if (awaits_redis() || !context_.begin_renewal(*this, urgency)) return;
  renew_again_ = false;
  renew(context_.ending_renewal(
            *this, reply_to([this](const store::Result& result) { on_renewed(result); })),
        now);
}

void Renewer::renew_now(Time now) {
  renew_again_ = true;
  renew_at_ = now;
  if (!awaits_redis()) wake_at(now);
}

void Renewer::on_renewed(const store::Result& result) {
  const Time now = result.now;
  const Timing& timing = context_.timing;
  if (result.outcome == store::Outcome::kGone) return lose(Loss::kGone, now);
  if (result.outcome == store::Outcome::kMoved) return on_notice(store::Notice::kMoved, now);
  if (confirms(result)) {
    ++context_.stats.renewals;
    hold_.party.lender = {};  // a loan is now a hold of its own
    if (is_resuming()) note_resumed(result);
    if (now >= hold_.ends) return lose(Loss::kMaxHold, now);
    hold_.valid_until =
        std::min(std::max(hold_.valid_until, hold_.validity(result, timing)), hold_.ends);
    renew_at_ = renewal_time(result, hold_.valid_until, timing);
    tell_validity();
  } else {
    renew_at_ = next_multiple(now, std::min<Duration>(timing.retry_period(), hold_.lease) / 2);
  }
  if (renew_again_) renew_at_ = now;
  wake_at(std::min(renew_at_, limit()));
}

bool Renewer::confirms(const store::Result& result) const {
  // Once its time has run out the client has let go, whatever Redis says.
  if (result.outcome != store::Outcome::kDone || result.now >= limit()) return false;
  if (result.now < hold_.valid_until) return true;
  // It is resumed past its deadline. A Redis that has lost data may show a hold that had ended, and
  // only the quiet period's end tells whether a successor has been restored.
  return !hold_.is_closed(context_.locks, result.now) &&
         hold_.validity(result, context_.timing) > result.now;
}

void Renewer::note_resumed(const store::Result& result) {
  ++context_.stats.resumes;
  resume_by_.reset();
  hold_.granted = result.now - result.age;
  if (hold_.ends_at == 0) return;
  const int64_t redis_now = result.granted_at + result.age.count();
  hold_.ends = result.sent + Millis(std::clamp<int64_t>(hold_.ends_at - redis_now, 0, INT32_MAX));
}

void Renewer::tell_validity() {
  if (is_resuming() || told_until_ >= hold_.valid_until) return;
  // A client that does not read has at most one waiting for it.
  if (stream()->horizon > told_until_ && stream()->has_passed(told_mark_)) {
    const Validity validity = hold_.promise(*stream(), context_.timing);
    tell(Renewed{validity});
    told_until_ = validity.until;
    told_mark_ = stream()->mark();
  }
  // A stream with no horizon is never heard, and gets its validity with the next renewal.
  if (told_until_ < hold_.valid_until && stream()->horizon != Time::max()) {
    stream()->held_back.insert(serial());
  }
}

void Renewer::abandon(Time now) {
  lose(hold_.promised >= hold_.ends ? Loss::kMaxHold : Loss::kSilent, now);
}

void Renewer::shut_down(Time now) { lose(Loss::kShutdown, now); }

void Renewer::lose(Loss cause, Time now) {
  const auto index = static_cast<size_t>(cause);
  ++context_.stats.losses[index];
  {
    const LogFields fields = context_.observer.fields_of(hold_, kLossNames[index]);
    spdlog::warn("lost {}: {} ({})", hold_.describe(), describe(cause), kLossNames[index]);
  }
  tell(Lost{cause}, true);
  on_lost(cause, now);
}

}  // namespace lockbroker::core
