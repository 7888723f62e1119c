#include "server/core/hold.h"

#include <fmt/format.h>

#include <algorithm>

namespace lockbroker::core {

Hold Hold::from(Token token) {
  return {.party = {.id = token.id,
                    .lender = token.lender,
                    .repeatable = token.kind == Token::Kind::kRepeatableHold},
          .members = std::move(token.members)};
}

void Hold::learn_party(const store::Result& result) {
  if (!result.party_and_label) return;
  const bool repeatable = party.repeatable;
  std::tie(party, label) = *result.party_and_label;
  party.repeatable = repeatable;
}

store::Op Hold::op(store::Verb verb, store::Serial serial, size_t member) const {
  // Designated initialisers would first zero all of it, which takes longer than the rest.
  store::Op op;
  op.verb = verb;
  op.owned = owned;
  op.generation = generation;
  op.serial = serial;
  op.party = party;
  op.lease = lease;
  op.fence = members[member].fence;
  op.key = members[member].key;
  op.label = label;
  if (!store::ends(verb)) op.owner = owner;
  return op;
}

Time Hold::validity(const store::Result& result, const Timing& timing) const {
  const Millis left = party.watched ? std::min(result.lease, timing.lease) : result.lease;
  const Time until = result.sent + left - timing.allowance(left);
  // A quiet period cannot outlast a longer lease, which must rely on being restored.
  const bool outlasts_trust = left > timing.lease && result.now < result.trusted_until;
  return outlasts_trust ? until : std::min(until, result.trusted_until);
}

Validity Hold::promise(const Stream& stream, const Timing& timing) {
  const Time until = party.watched ? std::min(valid_until, stream.horizon) : valid_until;
  promised = std::max(promised, until);
  return {until, grace(until, stream, timing), until == ends};
}

Millis Hold::grace(Time deadline, const Stream& stream, const Timing& timing) const {
  if (!stream.resumable || !party.watched || lease <= timing.lease) return Millis(0);
  return std::clamp(std::chrono::floor<Millis>(ends - deadline), Millis(0), lease - timing.lease);
}

bool Hold::is_closed(const store::Locks& locks, Time now) const {
  return std::ranges::any_of(members,
                             [&](auto& member) { return locks.is_closed(member.key.text(), now); });
}

std::string Hold::describe() const {
  std::string text = fmt::format("\"{}\" (fence {})", members[0].key.text(), members[0].fence);
  if (members.size() > 1) text += fmt::format(" and {} more", members.size() - 1);
  if (!label.empty()) text += fmt::format(", labelled \"{}\"", label);
  return text;
}

Reply gather(size_t count, Reply done) {
  struct Gathered {
    size_t missing;
    Reply done;
    std::optional<store::Result> worst;
    Time trusted_until = Time::max();
    bool may_have_run = false;
  };
  return [all = std::make_shared<Gathered>(Gathered{count, std::move(done)})](
             const store::Result& result) {
    // A hold that is gone from one master may still be there on one that did not answer.
    all->may_have_run = all->may_have_run || is_fault(result.outcome);
    all->trusted_until = std::min(all->trusted_until, result.trusted_until);
    std::optional<store::Result>& worst = all->worst;
    if (!worst || is_worse(result.outcome, worst->outcome) ||
        (result.outcome == worst->outcome && result.expires() < worst->expires())) {
      worst = result;
    }
    if (--all->missing > 0) return;
    worst->now = result.now;
    worst->trusted_until = all->trusted_until;
    worst->may_have_run = all->may_have_run;
    all->done(*worst);
  };
}

}  // namespace lockbroker::core
