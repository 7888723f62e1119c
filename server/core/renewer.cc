#include "server/core/renewer.h"

#include <spdlog/spdlog.h>

#include "server/core/context.h"

namespace lockbroker::core {
namespace {

constexpr std::array kCauses{"Redis confirmed no renewal in time", "Redis no longer has it",
                             "it was force-released", "max_hold_ms ran out",
                             "the broker is shutting down"};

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
      told_(caller.stream->mark()) {
  ++context_.holds;
}

Renewer::~Renewer() { --context_.holds; }

void Renewer::step(Time now) {
  if (now >= hold_.valid_until)
    return lose(now >= hold_.ends ? Loss::kMaxHold : Loss::kUnreachable, now);
  if (now < renew_at_) return wake_at(std::min(renew_at_, hold_.valid_until));
  wake_at(hold_.valid_until);
  if (awaits_redis() || !context_.begin_renewal(*this)) return;
  renew_again_ = false;
  renew(context_.ending_renewal(
      reply_to([this](const store::Result& result) { on_renewed(result); })));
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
  // Once its time has run out the client has let go, whatever Redis says.
  if (result.outcome == store::Outcome::kDone && now < hold_.valid_until) {
    ++context_.stats.renewals;
    hold_.valid_until =
        std::max(hold_.valid_until, std::min(hold_.validity(result, timing), hold_.ends));
    renew_at_ = renewal_time(result, hold_.valid_until, timing);
    // A client that does not read has at most one waiting for it.
    if (stream()->has_passed(told_)) {
      tell(Renewed{hold_.valid_until});
      told_ = stream()->mark();
    }
  } else {
    renew_at_ = next_multiple(now, std::min<Duration>(timing.retry_period(), hold_.lease) / 2);
  }
  if (renew_again_) renew_at_ = now;
  wake_at(std::min(renew_at_, hold_.valid_until));
}

void Renewer::shut_down(Time now) { lose(Loss::kShutdown, now); }

void Renewer::lose(Loss cause, Time now) {
  const auto index = static_cast<size_t>(cause);
  ++context_.stats.losses[index];
  spdlog::warn("lost {}: {} ({})", hold_.describe(), kCauses[index], kLossNames[index]);
  tell(Lost{cause}, true);
  on_lost(cause, now);
}

}  // namespace lockbroker::core
