#include "server/store/long_holds.h"

namespace lockbroker::store {
namespace {

// Redis gets on with renewals between slices of this size.
constexpr size_t kMostRepairing = 256;
// Longer than a failover takes with stock timers, and than a broker remembers a hold unchecked.
constexpr Millis kLeastMemory{120'000};

}  // namespace

LongHolds::LongHolds(Gates& gates, std::function<void(Op&&)> send)
    : gates_(gates),
      send_(std::move(send)),
      threshold_(gates.context().timing().lease),
      ends_(std::max(kLeastMemory, 6 * threshold_)),
      retry_alarm_(gates.context().loop, [this] { send_repairs(); }),
      tidy_alarm_(gates.context().loop, [this] { tidy(); }),
      index_(gates,
             {.put = [this](const Id& id, const LongHold& hold) { mirror(id, hold, Clock::now()); },
              .ended =
                  [this](const Id& id, Fence fence) {
                    ends_.add(id, fence, Clock::now());
                    const auto found = mirror_.find(id);
                    if (found != mirror_.end() && found->second.hold.fence <= fence) {
                      mirror_.erase(found);
                    }
                  },
              .listed =
                  [this](const absl::flat_hash_set<Id>& ids) {
                    for (auto& [id, entry] : mirror_) entry.unlisted = !ids.contains(id);
                    any_flagged_ = true;
                  },
              .wants_turn = [this] { return needs_turn(Clock::now()); },
              .has_turn = [this] { restore_all(); }}) {}

void LongHolds::follow(Op& op) {
  if (op.verb == Verb::kInspect) return;
  // Whoever still remembers it may not have heard that it was ended through another broker.
  const bool restores_keep = op.verb == Verb::kRelease && op.only_checks;
  if (op.restorable &&
      ends_.contains(HoldIndex::id_of(op.key, op.party.id, restores_keep), op.fence)) {
    op.restorable = false;
  }
  auto done = std::exchange(op.done, nullptr);
  op.done = [this, sent = op, done = std::move(done)](const Result& result) {
    on_result(sent, result);
    done(result);
  };
}

void LongHolds::on_result(const Op& op, const Result& result) {
  if (result.outcome != Outcome::kDone && result.outcome != Outcome::kGone) return;
  if (op.verb == Verb::kEvict) return on_eviction(op, result);
  if (op.verb == Verb::kRelease) return on_release(op, result);
  const bool done = result.outcome == Outcome::kDone;
  if (done && op.verb != Verb::kUndo) return note_held(op, result, result.lease, false);
  if (done == (op.verb == Verb::kUndo) && op.verb != Verb::kSetFence) {
    note_ended(HoldIndex::id_of(op.key, op.party.id, false), op.fence, false, result.now);
  }
}

void LongHolds::on_release(const Op& op, const Result& result) {
  const bool done = result.outcome == Outcome::kDone;
  const Id id = HoldIndex::id_of(op.key, op.party.id, false);
  const auto known = mirror_.find(id);
  const Fence fence = done ? result.fence : op.fence;
  // A release that finds nothing may be repeating one whose answer was lost.
  const Time expires = done                     ? result.expires()
                       : known != mirror_.end() ? known->second.hold.expires
                       : op.owned               ? result.now + op.lease
                                                : result.now;
  const bool was_long = expires > result.now + threshold_;
  if (was_long && fence != 0) {
    ends_.add_own({Verb::kRelease, op.key, op.party, fence, result.now + op.keep, expires},
                  result.now);
  }
  note_ended(id, fence, was_long && (!op.party.watched || !op.owned), result.now);

  if (const Millis kept_for = done ? op.keep : result.kept_for; kept_for > Millis(0)) {
    // Without the party, what is put back would be another kind of hold.
    if (result.party_and_label || op.restorable) note_held(op, result, kept_for, true);
  } else if (op.only_checks) {
    note_ended(HoldIndex::id_of(op.key, op.party.id, true), op.fence, false, result.now);
  }
}

void LongHolds::on_eviction(const Op& op, const Result& result) {
  if (!result.view) return;
  for (const Listed& holder : result.view->holders) {
    const bool was_long = holder.expires_in > threshold_;
    note_ended(HoldIndex::id_of(op.key, holder.id, holder.kept), holder.fence, was_long,
               result.now);
    if (!was_long) continue;
    ends_.add_own({holder.kept ? Verb::kEvict : Verb::kRelease, op.key, Party{.id = holder.id},
                   holder.fence, result.now, result.now + holder.expires_in},
                  result.now);
  }
}

void LongHolds::note_held(const Op& op, const Result& result, Millis left, bool kept) {
  if (left <= threshold_) return;
  const Id id = HoldIndex::id_of(op.key, op.party.id, kept);
  // A broker's routine check of its own lease is no news.
  if (op.only_checks && !op.background && mirror_.contains(id)) return;
  LongHold hold{op.key, op.party, op.label, result.fence, result.now + left, kept};
  if (result.party_and_label) std::tie(hold.party, hold.label) = *result.party_and_label;
  hold.party.repeatable = op.party.repeatable;
  hold.party.watched = false;
  if (mirror(id, hold, result.now)) index_.put(id, std::move(hold));
}

void LongHolds::note_ended(const Id& id, Fence fence, bool was_long, Time now) {
  const auto found = mirror_.find(id);
  if (found != mirror_.end()) {
    const LongHold& hold = found->second.hold;
    if (fence != 0 && fence < hold.fence && hold.party.repeatable) return;  // a later hold
    // A Redlock node may have given it a fence of its own.
    fence = std::max(fence, hold.fence);
    mirror_.erase(found);
  } else if (!was_long || fence == 0) {
    return;
  }
  ends_.add(id, fence, now);
  index_.end(id, fence);
}

bool LongHolds::mirror(const Id& id, const LongHold& hold, Time now) {
  if (ends_.contains(id, hold.fence)) return false;
  if (mirror_.size() >= 2 * HoldIndex::kLimit && !mirror_.contains(id)) return true;
  const auto [entry, fresh] = mirror_.try_emplace(id);
  entry->second.hold = hold;
  entry->second.unlisted = false;
  if (fresh && gates_.is_closed(hold.key.text(), now))
    entry->second.to_restore = any_flagged_ = true;
  tidy_alarm_.ring_by(now + threshold_);
  return true;
}

void LongHolds::tidy() {
  const Time now = Clock::now();
  absl::erase_if(mirror_, [&](const auto& entry) { return entry.second.hold.expires <= now; });
  if (!mirror_.empty()) tidy_alarm_.ring_by(now + threshold_);
}

void LongHolds::on_new_era(Time now) {
  for (auto& [id, entry] : mirror_)
    entry.to_restore |= gates_.is_closed(entry.hold.key.text(), now);
  any_flagged_ = true;
  index_.read_soon();

  // Ahead of any restore, and even if this broker has come too late for the quiet period.
  for (const RecentEnds::Own& end : ends_.own()) {
    if (now < end.not_before || now >= end.until) continue;
    repairs_.emplace_front([end](Time at) -> std::optional<Op> {
      if (at >= end.until) return std::nullopt;
      return Op{.verb = end.verb, .party = end.party, .fence = end.fence, .key = end.key};
    });
  }
  send_repairs();
}

bool LongHolds::needs_turn(Time now) {
  if (!any_flagged_) return false;
  any_flagged_ = std::ranges::any_of(mirror_, [&](auto& pair) {
    Mirrored& entry = pair.second;
    entry.to_restore = entry.to_restore && gates_.is_closed(entry.hold.key.text(), now);
    return entry.to_restore || entry.unlisted;
  });
  return any_flagged_;
}

void LongHolds::restore_all() {
  for (auto& [id, entry] : mirror_) {
    if (!entry.to_restore && !entry.unlisted) continue;
    entry.to_restore = entry.unlisted = false;
    repairs_.emplace_back([this, id](Time now) { return restoring_op(id, now); });
  }
  send_repairs();
}

// Outside a quiet period it changes nothing, and shows whether Redis still has the hold.
std::optional<Op> LongHolds::restoring_op(const Id& id, Time now) const {
  const auto found = mirror_.find(id);
  if (found == mirror_.end() || found->second.hold.expires <= now) return std::nullopt;
  const LongHold& hold = found->second.hold;
  Op op{.verb = hold.kept ? Verb::kRelease : Verb::kRenew,
        .restorable = true,
        .only_checks = true,
        .party = hold.party,
        .fence = hold.fence,
        .key = hold.key,
        .label = hold.label};
  (hold.kept ? op.keep : op.lease) = std::chrono::ceil<Millis>(hold.expires - now);
  return op;
}

void LongHolds::send_repairs() {
  while (repairing_ < kMostRepairing && !repairs_.empty()) {
    Repair repair = std::move(repairs_.front());
    repairs_.pop_front();
    std::optional<Op> op = repair(Clock::now());
    if (!op) continue;
    op->background = true;
    op->done = [this, repair = std::move(repair)](const Result& result) {
      --repairing_;
      const bool unsettled = is_fault(result.outcome) || result.outcome == Outcome::kClosed;
      if (unsettled) repairs_.push_back(repair);
      retry_alarm_.ring_by(result.now +
                           (unsettled ? gates_.context().timing().retry_period() : Millis(0)));
    };
    if (op->only_checks) follow(*op);
    ++repairing_;
    send_(std::move(*op));
  }
}

}  // namespace lockbroker::store
