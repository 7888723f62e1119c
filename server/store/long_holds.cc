#include "server/store/long_holds.h"

namespace lockbroker::store {
namespace {

// Redis gets on with renewals between slices of this size.
constexpr size_t kMostRepairing = 256;
// For holds that ended unheard: by a DEL from outside, or through an older broker.
constexpr int kLeasesBetweenChecks = 6;

bool is_unsettled(Outcome outcome) { return is_fault(outcome) || outcome == Outcome::kClosed; }

}  // namespace

LongHolds::LongHolds(Gates& gates, std::function<void(Op&&)> send)
    : gates_(gates),
      send_(std::move(send)),
      threshold_(gates.context().timing().lease),
      ends_(*gates.context().options.recent_ends),
      retry_alarm_(gates.context().loop, [this] { send_repairs(); }),
      tidy_alarm_(gates.context().loop, [this] { tidy(); }),
      moves_alarm_(gates.context().loop, [this] { watch_moved_slots(); }),
      index_(gates,
             {.put = [this](const Id& id, const LongHold& hold) { mirror(id, hold, Clock::now()); },
              .ended = [this](const Id& id, End end) { on_heard_end(id, end); },
              .listed =
                  [this](const absl::flat_hash_set<Id>& ids) {
                    for (auto& [id, entry] : mirror_) entry.unlisted = !ids.contains(id);
                    any_flagged_ = true;
                  },
              .wants_turn = [this] { return needs_turn(Clock::now()); },
              .on_turn = [this](bool ours) { on_turn(ours); }}) {
  gates.context().is_restoring = [this](const redis::Node& master) { return is_restoring(master); };
  gates.context().sample_long_holds = [this] {
    absl::flat_hash_map<redis::Slot, std::pair<Key, Id>> samples;
    for (const auto& [id, entry] : mirror_) {
      samples.try_emplace(gates_.context().deployment.slot_of(entry.hold.key.text()),
                          entry.hold.key, entry.hold.party.id);
    }
    return samples;
  };
}

void LongHolds::follow(Op& op) {
  if (op.verb == Verb::kInspect || op.verb == Verb::kRecheck) return;
  // One Redlock node may have made the hold a keep, while the others are yet to.
  const bool restores_keep =
      op.verb == Verb::kRelease && op.restorable && op.keep > Millis(0) &&
      (op.only_checks || op.adopts ||
       ends_.became_keep(HoldIndex::id_of(op.key, op.party.id, false), op.fence));
  // Whoever still remembers it may not have heard that it was ended through another broker.
  if (op.restorable &&
      has_ended(HoldIndex::id_of(op.key, op.party.id, restores_keep), op.party, op.fence)) {
    op.restorable = false;
  }
  // For its tombstone, if it finds nothing. A token does not say how long its hold was.
  if (op.verb == Verb::kRelease && !op.owned && !op.restorable && !op.party.is_loan()) {
    op.lease = std::chrono::ceil<Millis>(ends_.memory());
  }
  auto done = std::exchange(op.done, nullptr);
  op.done = [this, sent = op, done = std::move(done)](const Result& result) {
    on_result(sent, result);
    done(result);
  };
}

void LongHolds::on_result(const Op& op, const Result& result) {
  if (op.only_checks && !is_unsettled(result.outcome)) {
    const auto restored =
        mirror_.find(HoldIndex::id_of(op.key, op.party.id, op.verb == Verb::kRelease));
    if (restored != mirror_.end()) restored->second.restoring = false;
  }
  if (result.outcome != Outcome::kDone && result.outcome != Outcome::kGone) return;
  if (op.verb == Verb::kEvict) return on_eviction(op, result);
  if (op.verb == Verb::kRelease) return on_release(op, result);
  const Id id = HoldIndex::id_of(op.key, op.party.id, false);
  if (result.outcome == Outcome::kGone) {
    if (renews(op.verb)) note_missing(id, op.fence, result.now);
  } else if (op.verb == Verb::kUndo) {
    // After a failed vote, a re-entry is tried again with the same id and fence.
    if (!op.silent || !result.fence_lives) note_ended(id, {op.fence}, false, result.now);
  } else if (op.verb != Verb::kAcquire || result.old_fence || !gates_.context().options.quorum) {
    // On a Redlock node an acquire is only a vote, and the hold begins when its fence is set.
    note_held(op, result, result.lease, false);
  }
}

void LongHolds::on_release(const Op& op, const Result& result) {
  const bool done = result.outcome == Outcome::kDone;
  const Id id = HoldIndex::id_of(op.key, op.party.id, false);
  const Millis kept_for = done ? op.keep : result.kept_for;
  const End end{done ? result.fence : op.fence,
                !op.party.repeatable || (done && !result.fence_lives), kept_for > Millis(0)};
  const Time expires = done ? result.expires() : latest_expiry_of_missing(id, op, result);
  const bool was_long = expires > result.now + threshold_;
  const bool is_sure = done || op.owned || mirror_.contains(id);
  if (was_long && end.fence != 0 && (is_sure || !ends_.contains(id, end))) {
    remember(is_sure ? own_endings_ : unsure_endings_,
             {op.key, op.party.id, end, false, result.now + op.keep, expires}, result.now);
  }
  note_ended(id, end, was_long && (!op.party.watched || !op.owned), result.now);

  if (kept_for > Millis(0)) {
    // Without the party, what is put back would be another kind of hold.
    if (result.party_and_label || op.restorable) note_held(op, result, kept_for, true);
  } else if (op.only_checks) {
    note_missing(HoldIndex::id_of(op.key, op.party.id, true), op.fence, result.now);
  }
}

// A release that finds nothing may be repeating one whose answer was lost, or have come during a
// loss. Older data may yet bring its hold back, until this time.
Time LongHolds::latest_expiry_of_missing(const Id& id, const Op& op, const Result& result) const {
  if (const auto known = mirror_.find(id); known != mirror_.end()) {
    return known->second.hold.expires;
  }
  if (op.owned) return result.now + op.lease;
  // A token does not say how long its hold was.
  const bool is_by_token = !op.only_checks && result.kept_for == Millis(0);
  return is_by_token ? result.now + ends_.memory() : result.now;
}

void LongHolds::on_eviction(const Op& op, const Result& result) {
  if (!result.view) return;
  for (const Listed& holder : result.view->holders) {
    const bool was_long = holder.expires_in > threshold_;
    const End end{holder.fence, true};
    note_ended(HoldIndex::id_of(op.key, holder.id, holder.kept), end, was_long, result.now);
    if (!was_long) continue;
    remember(own_endings_,
             {op.key, holder.id, end, holder.kept, result.now, result.now + holder.expires_in},
             result.now);
  }
  // Someone may have deleted the key by hand first.
  std::vector<Id> others;
  for (const auto& [id, entry] : mirror_) {
    const bool meant = entry.hold.key == op.key && (op.fence == 0 || op.fence == entry.hold.fence);
    if (meant && entry.mirrored_at < result.sent) others.push_back(id);
  }
  for (const Id& id : others) note_ended(id, {0, true}, true, result.now);
}

void LongHolds::on_heard_end(const Id& id, End end) {
  const Time now = Clock::now();
  ends_.add(id, end, now);
  const auto found = mirror_.find(id);
  if (found == mirror_.end() || found->second.hold.fence > end.fence) return;
  const LongHold& hold = found->second.hold;
  const End its_end{hold.fence, end.is_final || hold.fence < end.fence};
  remember(heard_endings_, {hold.key, hold.party.id, its_end, hold.kept, now, hold.expires}, now);
  mirror_.erase(found);
}

bool LongHolds::has_ended(const Id& id, const Party& party, Fence fence) const {
  return ends_.contains(id, {fence, party.may_recur()});
}

void LongHolds::remember(Endings& endings, Ending ending, Time now) const {
  std::deque<Ending>& latest = endings.latest;
  while (!latest.empty() && (latest.size() >= endings.most || latest.front().until < now)) {
    latest.pop_front();
  }
  ending.until = std::min(ending.until, now + ends_.memory());
  latest.push_back(std::move(ending));
}

// Just after a loss, they go ahead of any restore. They are repeated each time that the quiet
// period is made longer, and must not then keep the restores waiting for ever.
void LongHolds::repeat(const Endings& endings, Time now) {
  for (const Ending& ending : endings.latest) {
    if (now >= ending.until) continue;
    repairs_.emplace(now < early_until_ ? repairs_.begin() : repairs_.end(),
                     [this, ending](Time at) { return repeating_op(ending, at); });
  }
}

std::optional<Op> LongHolds::repeating_op(const Ending& ending, Time now) const {
  if (now >= ending.until) return std::nullopt;
  Time keep_until = std::max(ending.keep_until, now);
  const auto keep = mirror_.find(HoldIndex::id_of(ending.key, ending.party, true));
  if (keep != mirror_.end() && keep->second.hold.fence == ending.end.fence) {
    keep_until = std::max(keep_until, keep->second.hold.expires);
  }
  return Op{.verb = ending.kept ? Verb::kEvict : Verb::kRelease,
            .repeats = true,
            .party = {.id = ending.party, .repeatable = !ending.end.is_final},
            .lease = std::chrono::ceil<Millis>(ending.until - now),  // for its tombstone
            .keep = std::chrono::ceil<Millis>(keep_until - now),
            .fence = ending.end.fence,
            .key = ending.key};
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

void LongHolds::note_ended(const Id& id, End end, bool was_long, Time now) {
  const auto found = mirror_.find(id);
  if (found != mirror_.end()) {
    const LongHold& hold = found->second.hold;
    if (end.fence != 0 && end.fence < hold.fence && hold.party.repeatable) return;  // a later hold
    // A Redlock node may have given it a fence of its own.
    end.fence = std::max(end.fence, hold.fence);
    mirror_.erase(found);
  } else if (!was_long || end.fence == 0) {
    return;
  }
  ends_.add(id, end, now);
  index_.end(id, end);
}

void LongHolds::note_missing(const Id& id, Fence fence, Time now) {
  // The other nodes of a Redlock may still have it.
  gates_.context().options.quorum ? void(mirror_.erase(id)) : note_ended(id, {fence}, false, now);
}

bool LongHolds::mirror(const Id& id, const LongHold& hold, Time now) {
  if (has_ended(id, hold.party, hold.fence)) return false;
  if (mirror_.size() >= 2 * HoldIndex::kLimit && !mirror_.contains(id)) return true;
  const auto [entry, fresh] = mirror_.try_emplace(id);
  entry->second.hold = hold;
  entry->second.mirrored_at = now;
  if (std::exchange(entry->second.unlisted, false)) entry->second.restoring = false;
  if (fresh && gates_.is_closed(hold.key.text(), now))
    entry->second.to_restore = any_flagged_ = true;
  gates_.context().has_long_holds = true;
  tidy_alarm_.ring_by(now + threshold_);
  return true;
}

void LongHolds::tidy() {
  const Time now = Clock::now();
  absl::erase_if(mirror_, [&](const auto& entry) {
    const LongHold& hold = entry.second.hold;
    return hold.expires <= now || has_ended(entry.first, hold.party, hold.fence);
  });
  gates_.context().has_long_holds = !mirror_.empty();
  if (mirror_.empty()) return;
  tidy_alarm_.ring_by(now + threshold_);
  if (now >= check_at_) check_all();
  if (now >= check_at_ || check_at_ == Time::max()) {
    check_at_ = now + kLeasesBetweenChecks * threshold_ * index_.crowding();
  }
}

void LongHolds::check_all() {
  for (auto& [id, entry] : mirror_) entry.to_check = any_flagged_ = true;
  if (any_flagged_) index_.read_soon();
}

// A register is marked in its master's record only once it is used there.
void LongHolds::on_slots_moved() {
  moves_alarm_.ring_by(Clock::now() + gates_.context().timing().poll_period());
  const auto gate = gates_.of_slot(0);
  if (gate && gate->belief()->evicts_any_key) check_all();
}

void LongHolds::on_loss(Time now) {
  awaits_first_turn_ = true;
  early_until_ = now + threshold_ / 4;
}

void LongHolds::on_closed(Time now) {
  for (auto& [id, entry] : mirror_)
    entry.to_restore |= gates_.is_closed(entry.hold.key.text(), now);
  if (!heard_endings_.latest.empty()) repeat_heard_until_ = now + threshold_;
  check_all();
  index_.read_soon();
  // Even if this broker has come too late for the quiet period.
  repeat(unsure_endings_, now);
  repeat(own_endings_, now);
  if (gates_.context().deployment.is_cluster()) {
    moves_alarm_.ring_by(now + gates_.context().timing().poll_period());
  }
  send_repairs();
}

bool LongHolds::needs_turn(Time now) {
  any_flagged_ = any_flagged_ && std::ranges::any_of(mirror_, [&](auto& pair) {
                   Mirrored& entry = pair.second;
                   entry.to_restore =
                       entry.to_restore && gates_.is_closed(entry.hold.key.text(), now);
                   return entry.to_restore || entry.unlisted || entry.to_check;
                 });
  return any_flagged_ || now < repeat_heard_until_;
}

void LongHolds::on_turn(bool ours) {
  const Time now = Clock::now();
  const bool is_first = std::exchange(awaits_first_turn_, false);
  const bool is_early = is_first || now < early_until_;
  // No other broker knows the holds that a full index has refused.
  ours = ours || (is_first && mirror_.size() > HoldIndex::kLimit);
  if (ours && now < std::exchange(repeat_heard_until_, Time::min())) repeat(heard_endings_, now);
  for (auto& [id, entry] : mirror_) {
    const bool due = std::exchange(entry.to_check, false) || entry.to_restore || entry.unlisted;
    if (ours && due) {
      entry.restoring |= entry.to_restore && (is_early || entry.unlisted);
      entry.to_restore = entry.unlisted = false;
      repairs_.emplace_back([this, id](Time at) { return restoring_op(id, at); });
    } else if (entry.to_restore && entry.unlisted && now >= early_until_) {
      restore_out_of_turn(id, entry);
    }
  }
  send_repairs();
}

// Those who have had turns have died, are slow, or do not know of it. They may yet get there first.
void LongHolds::restore_out_of_turn(const Id& id, Mirrored& entry) {
  entry.to_restore = false;
  entry.restoring = true;
  repairs_.emplace_back([this, id](Time at) {
    const auto found = mirror_.find(id);
    return found != mirror_.end() && found->second.restoring ? restoring_op(id, at) : std::nullopt;
  });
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

bool LongHolds::is_awaited(const Mirrored& entry, Time now) const {
  return (entry.restoring || (entry.to_restore && (awaits_first_turn_ || entry.unlisted))) &&
         entry.hold.expires > now;
}

bool LongHolds::is_restoring(const redis::Node& master) const {
  const Time now = Clock::now();
  Deployment& deployment = gates_.context().deployment;
  return std::ranges::any_of(mirror_, [&](const auto& pair) {
    const Mirrored& entry = pair.second;
    return is_awaited(entry, now) &&
           deployment.topology().master_of(deployment.slot_of(entry.hold.key.text())) == &master;
  });
}

// Only a master's own quiet period can be made longer. So if restores are slow in a slot that has
// moved with a quiet period, its new master is given one.
void LongHolds::watch_moved_slots() {
  const Time now = Clock::now();
  const auto slow_before = std::exchange(slots_being_restored_, {});
  absl::flat_hash_set<redis::Slot> awaited;
  for (const auto& [id, entry] : mirror_) {
    if (!is_awaited(entry, now)) continue;
    awaited.insert(gates_.context().deployment.slot_of(entry.hold.key.text()));
  }
  absl::flat_hash_set<std::shared_ptr<Gate>> to_close;
  for (const redis::Slot slot : awaited) {
    const auto gate = gates_.of_slot(slot);
    const Time until = gates_.quiet_from_move(slot).until;
    if (!gate || now < gate->quiet().until || until <= now) continue;
    slots_being_restored_.insert(slot);
    if (slow_before.contains(slot) && until < now + threshold_ / 2) to_close.insert(gate);
  }
  for (const auto& gate : to_close) gate->suspect(*gate->belief(), "went_back");
  if (!awaited.empty()) moves_alarm_.ring_by(now + gates_.context().timing().poll_period());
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
      const bool unsettled = is_unsettled(result.outcome);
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
