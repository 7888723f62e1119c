#include "server/store/unconfirmed_grants.h"

namespace lockbroker::store {
namespace {

constexpr Millis kLookPeriod{5};

}  // namespace

void UnconfirmedGrants::intercept(Op& acquire, const std::shared_ptr<Gate>& gate) {
  acquire.done = [this, gate, done = std::move(acquire.done)](const Result& result) {
    if (result.outcome != Outcome::kDone) return done(result);
    grants_.push_back({gate, gate->belief()->era, result, done});
    alarm_.ring_by(result.now);
  };
}

void UnconfirmedGrants::settle() {
  const Time now = Clock::now();
  for (Grant& grant : std::exchange(grants_, {})) {
    Gate& gate = *grant.gate;
    Result& result = grant.result;
    const bool overtaken = gate.is_retired() || gate.belief()->era != grant.era;
    if (!overtaken && gate.named_at() >= needed_at(result.now)) {
      result.now = now;
      result.trusted_until = gate.trusted_until();
      grant.done(result);
    } else if (overtaken || now > result.now + context_.timing().patience()) {
      result =
          failure(Outcome::kInterrupted,
                  fmt::format("nothing has lately shown that {} is still the master. {}",
                              gate.node()->address(), context_.deployment.topology().trouble()));
      result.may_have_run = true;
      grant.done(result);
    } else {
      gate.seek_evidence(now);
      grants_.push_back(std::move(grant));
    }
  }
  if (!grants_.empty()) alarm_.ring_by(now + kLookPeriod);
}

}  // namespace lockbroker::store
