#include "server/core/loader.h"

#include "server/core/cache_call.h"
#include "server/core/context.h"
#include "server/core/load.h"

namespace lockbroker::core {

using store::CacheVerb;

// Only Redis's word ends a turn. While that is out of reach, this broker's waiters still follow the
// loader, and the worst that can come of it is a second load elsewhere.
void Loader::renew(Reply done, Time now) {
  const auto renewed = [lease = hold_.lease](Time at) {
    return store::Result{.now = at, .sent = at, .lease = lease};
  };
  const Load::Turn* turn = Load::find_turn(context_, key(), hold_.party.id);
  if (turn != nullptr && !turn->is_in_redis) {
    return context_.defer([done = std::move(done), result = renewed(now)] { done(result); });
  }
  context_.cache->submit({.verb = CacheVerb::kRenew,
                          .key = std::string(key()),
                          .id = hold_.party.id,
                          .serial = serial(),
                          .ttl = hold_.lease,
                          .done = [done = std::move(done), renewed](const store::Result& result) {
                            is_fault(result.outcome) ? done(renewed(result.now)) : done(result);
                          }});
}

void Loader::on_notice(store::Notice notice, Time now) {
  if (notice == store::Notice::kWake) return;
  answer(Filled{notice == store::Notice::kStored});
  end();
  Load::end_turn(context_, key(), hold_.party.id, now);
}

void Loader::release(const Parting& parting, Time now) {
  if (parting.refusal) answer(*parting.refusal);
  conclude({.verb = CacheVerb::kYield}, now);
}

void Loader::conclude(store::CacheOp last, Time now) {
  last.key = key();
  last.id = hold_.party.id;
  context_.start<CacheCommand>(serial(), now, pass_caller(), std::move(last));
}

void Loader::refuse(Failed refusal, Time now) {
  note_unstored(context_, key(), refusal.message);
  release({.refusal = std::move(refusal)}, now);
}

// Even if the loader is unaware: its fill then stores nothing.
void Loader::orphan(Ending /*ending*/, Time now) {
  leave_stream();
  release({}, now);
}

void Loader::on_lost(Loss /*cause*/, Time now) { orphan(Ending::kLetGo, now); }

}  // namespace lockbroker::core
