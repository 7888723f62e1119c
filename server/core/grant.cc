#include "server/core/grant.h"

#include "server/core/context.h"
#include "server/core/fixed_lease.h"
#include "server/core/holder.h"
#include "server/core/sticky/desk.h"

namespace lockbroker::core {
namespace {

Granted event_of(const Acquire& acquire, const Validity& validity, size_t prefix_size) {
  const Hold& hold = acquire.hold;
  const auto kind = hold.party.is_loan()    ? Token::Kind::kLoan
                    : hold.party.repeatable ? Token::Kind::kRepeatableHold
                                            : Token::Kind::kHold;
  Granted granted{encode_token(kind, hold.party.id, hold.ends_at, hold.members, hold.party.lender),
                  hold.members[acquire.primary].fence, acquire.arrived, validity};
  for (size_t i = 0; i < hold.members.size(); ++i) {
    if (i == acquire.primary && !acquire.lists_primary) continue;
    granted.extra_fences.emplace_back(hold.members[i].key.text().substr(prefix_size),
                                      hold.members[i].fence);
  }
  return granted;
}

}  // namespace

void grant(Context& context, store::Serial serial, Caller caller, Acquire&& acquire,
           const store::Result& result) {
  const Time now = result.now;
  Hold& hold = acquire.hold;
  if (hold.party.lends) {
    return static_cast<Desk*>(caller.stream)->on_taken(serial, std::move(hold), result);
  }
  hold.granted = now;
  hold.valid_until = std::min(hold.validity(result, context.timing), hold.ends);
  ++context.stats.grants[static_cast<size_t>(hold.party.mode)];
  hold.waited = now - acquire.arrived;
  context.stats.wait_seconds.add(hold.waited);
  context.observer.note_grant(hold);
  const Validity validity = hold.promise(*caller.stream, context.timing);
  context.tell(caller, event_of(acquire, validity, context.settings.key_prefix.size()),
               !hold.party.watched);
  if (hold.party.watched)
    return context.start<Holder>(serial, now, caller, std::move(hold), result);
  caller.stream->tasks.erase(caller.id);
  FixedLease::remember(context, serial, std::move(hold), result.expires(), now);
}

}  // namespace lockbroker::core
