#include "server/store/gate.h"

#include <algorithm>

namespace lockbroker::store {

Gate::Gate(GateContext& context, std::shared_ptr<redis::Node> node)
    : context_(context),
      node_(std::move(node)),
      alarm_(context.loop,
             [this] {
               if (!checking_) Clock::now() < check_due_ ? alarm_.ring_by(check_due_) : check();
             }),
      redialler_(context, *node_, [this] {
        if (!retired_ && redialler_.failure().empty()) check();
        context_.changed(GateContext::News::kNone);
      }) {}

void Gate::succeed(const Gate& predecessor) {
  record_ = predecessor.record_;
  sighted_at_ = predecessor.sighted_at_;
  suspicion_ = predecessor.suspicion_;
  // One script can name both records only if they share a slot.
  if (predecessor.slots_.lowest == slots_.lowest)
    predecessor_key_ = predecessor.belief_->record_key;
}

void Gate::doubt() {
  if (retired_ || doubted_) return;
  doubted_ = true;
  check();
}

void Gate::suspect(const Belief& belief, std::string_view cause) {
  if (belief.era == belief_->era && suspicion_.empty()) suspicion_ = cause;
  doubt();
}

void Gate::retire() {
  retired_ = true;
  check();
}

bool Gate::prepare_use(Time now) {
  // After a long freeze, the fleet may have forgotten this broker's lease.
  if (checked_at_ < now - context_.timing().lease) doubt();
  return !doubted_ && redialler_.prepare_use(now);
}

bool Gate::note_clock(int64_t reading, Time sent, Time received) {
  if (!clock_.note(reading, sent, received)) return true;
  suspicion_ = kClockStepped;
  doubt();
  return false;
}

void Gate::note_finding(const Belief& belief, const Belief::Finding& finding, Time now) {
  if (!finding.holds) return doubt();
  if (finding.record_moved) context_.deployment.topology().refresh();
  if (!redialler_.applies() || belief.era != belief_->era) return;
  redialler_.note_shared(std::min(clock_.when(finding.reached_at), now));
  // The check may pick this broker to dial.
  if (!checking_ && checked_at_ < now - context_.timing().poll_period() &&
      redialler_.reached_at() < now - redialler_.wanted_age(now)) {
    check();
  }
}

Time Gate::named_at() const { return std::min(node_->named_at(), redialler_.reached_at()); }

void Gate::seek_evidence(Time now) {
  redialler_.applies() ? redialler_.dial_unless_just_done(now)
                       : context_.deployment.topology().refresh();
}

// A hold that is still valid afterwards has had its key on that master for all that time.
bool Gate::is_too_early(const Op& renewal, Time now) const {
  if (now >= rival_until_) return false;
  const bool known_valid = renewal.owned && renewal.restorable;
  return now + (known_valid ? context_.timing().allowance(renewal.lease) : Duration(0)) <
         rival_until_;
}

Time Gate::trusted_until() const {
  const Timing& timing = context_.timing();
  // The others would not yet wait out a longer lease.
  const Millis lease = record_.has("known_lease")
                           ? std::min(timing.lease, Millis(record_.number("known_lease")))
                           : timing.lease;
  return named_at() + lease - timing.allowance(lease);
}

Time Gate::resharded_at() const {
  return record_.has("resharded_at") ? clock_.when(record_.number("resharded_at")) : Time::min();
}

std::string Gate::shortage() const {
  if (!record_.has("full")) return {};
  return fmt::format("Redis at {} is out of memory (OOM): it has reached its maxmemory",
                     node_->address());
}

Result Gate::obstacle(Time now) const {
  if (fault_.outcome != Outcome::kDone) return failure(fault_.outcome, fault_.detail);
  if (now < wary_until_) {
    return failure(
        Outcome::kInterrupted,
        fmt::format("connecting to Redis at {}: any other brokers get a moment to check it",
                    node_->address()));
  }
  // A grant that could be valid only briefly is of no use.
  const Timing& timing = context_.timing();
  const Time stale = now - timing.lease * 2 / 3 + timing.allowance(timing.lease);
  if (node_->named_at() < stale) {
    return failure(Outcome::kUnavailable,
                   fmt::format("no majority has lately named {} a master. {}", node_->address(),
                               context_.deployment.topology().trouble()));
  }
  if (redialler_.reached_at() < stale && !redialler_.failure().empty()) {
    return failure(Outcome::kUnavailable,
                   fmt::format("no new connection shows that {} is still the master. {}",
                               node_->address(), redialler_.failure()));
  }
  return {};
}

}  // namespace lockbroker::store
