#include "server/core/observer.h"

#include <absl/container/flat_hash_set.h>

namespace lockbroker::core {
namespace {

using insight::Blocked;
using std::chrono::floor;

// More than a report has room for.
constexpr size_t kMostBlocked = 2000;
constexpr size_t kMostHolds = 10'000;
constexpr size_t kMostWaits = 32;  // of one process

std::string text_of(const OwnerRef& owner) { return owner ? owner->text() : ""; }

absl::string_view task_of(const Hold& hold) {
  const std::string_view task = hold.owner ? hold.owner->task.text() : "";
  return {task.data(), task.size()};
}

insight::Share share_of(const Hold& hold, const Member& member) {
  return {insight::lock_number(member.key.text()), hold.party.mode, hold.party.permits};
}

// What one thread or task of a client holds and awaits; or all that the client has under no task.
struct Stakes {
  std::vector<std::pair<store::Serial, Stake>> waits;
  std::vector<Stake> holds;
};

// Writes callers down, as far as there is room.
class Surveyor {
 public:
  Surveyor(insight::Survey& survey, Time now) : survey_(survey), now_(now) {}

  void add(const Stakes& caller, bool is_task) {
    if (caller.holds.empty() || survey_.blocked.size() == kMostBlocked) return;
    Blocked blocked{text_of(caller.waits[0].second.hold->owner), is_task};
    absl::flat_hash_set<std::string_view> passed_over;
    for (const Stake& stake : caller.holds) {
      for (const Member& member : std::span(stake.hold->members).first(stake.taken)) {
        // A process that waits for a lock of its own is only two of its threads taking turns.
        if (!is_task) passed_over.insert(member.key.text());
      }
    }
    for (const auto& [serial, stake] : caller.waits) {
      const Member& awaited = stake.hold->members[stake.taken];
      if (blocked.waits.size() == kMostWaits) break;
      if (!passed_over.insert(awaited.key.text()).second) continue;
      blocked.waits.push_back({serial, share_of(*stake.hold, awaited), stake.hold->party.capacity,
                               floor<Millis>(now_ - stake.waits_since),
                               std::string(cut(awaited.key.text(), insight::kMostTextBytes))});
    }
    if (blocked.waits.empty()) return;
    for (const Stake& stake : caller.holds) {
      for (const Member& member : std::span(stake.hold->members).first(stake.taken)) {
        if (holds_++ < kMostHolds) blocked.holds.push_back(share_of(*stake.hold, member));
      }
    }
    if (!blocked.holds.empty()) survey_.blocked.push_back(std::move(blocked));
  }

 private:
  insight::Survey& survey_;
  Time now_;
  size_t holds_ = 0;
};

}  // namespace

insight::PastHold Observer::past_of(const Hold& hold, const Member& member) const {
  return {.key = std::string(member.key.text()),
          .owner = text_of(hold.owner),
          .label = hold.label,
          .broker = settings_.id,
          .mode = hold.party.mode};
}

void Observer::remember(const Hold& hold, insight::Ending ending, std::string_view cause,
                        Time now) {
  for (const Member& member : hold.members) {
    if (!recorder.has_room(ending)) return;
    insight::PastHold past = past_of(hold, member);
    past.fence = member.fence;
    past.waited = floor<Millis>(hold.waited);
    past.held = floor<Millis>(now - hold.granted);
    past.ending = ending;
    past.cause = cause;
    recorder.remember(past, now);
  }
}

void Observer::note_eviction(const Key& key, const store::LockView& evicted,
                             std::string_view reason, Time now) {
  for (const store::Listed& holder : evicted.holders) {
    if (!recorder.has_room(insight::Ending::kForced)) return;
    recorder.remember({.key = std::string(key.text()),
                       .owner = holder.owner,
                       .label = holder.label,
                       .broker = holder.broker,
                       .mode = holder.mode,
                       .fence = holder.fence,
                       .held = holder.age,
                       .ending = insight::Ending::kForced,
                       .cause = std::string(reason.empty() ? describe(Loss::kForced) : reason)},
                      now);
  }
}

void Observer::note_giving_up(const Task& task, Event::Body& answer, Time now) {
  const Stake stake = task.stake();
  if (!stake.is_waiting() || stake.hold->party.lends) return;
  const Member& awaited = stake.hold->members[stake.taken];
  const Duration waited = now - stake.waits_since;
  recorder.count_wait(awaited.key.text(), waited);
  if (waited <= insight::kNotable) return;

  auto* failure = std::get_if<Failed>(&answer);
  const auto deadlock = recorder.deadlocks.find(task.serial());
  if (failure && failure->refusal == Refusal::kBusy && deadlock != recorder.deadlocks.end()) {
    failure->message += ", and the wait ran out in a " + deadlock->second;
  }
  if (!recorder.has_room(insight::Ending::kNotGranted)) return;
  insight::PastHold past = past_of(*stake.hold, awaited);
  past.waited = floor<Millis>(waited);
  past.ending = insight::Ending::kNotGranted;
  past.cause = failure != nullptr ? failure->message : "the wait was cancelled";
  recorder.remember(past, now);
}

insight::Survey Observer::survey(const store::Locks& locks, Time now) const {
  insight::Survey survey;
  std::vector<Stakes> callers;  // by their oldest wait
  absl::flat_hash_map<std::pair<const Stream*, absl::string_view>, size_t> places;
  absl::flat_hash_set<const Stream*> streams;
  Surveyor surveyor(survey, now);

  for (const Waiting* each = waiting_.after_; each != &waiting_; each = each->after_) {
    ++survey.work;
    const Task& task = *each->task_;
    if (task.stream() == nullptr) continue;
    const Stake stake = task.stake();
    if (!stake.is_waiting() || now - stake.waits_since < insight::kNotable) continue;
    // It may be waiting for Redis, or for the end of a quiet period, and not for a holder.
    const std::string_view key = stake.hold->members[stake.taken].key.text();
    if (!stake.is_refused || locks.is_closed(key, now)) continue;
    const auto [place, is_new] =
        places.try_emplace({task.stream(), task_of(*stake.hold)}, callers.size());
    Stakes& caller = is_new ? callers.emplace_back() : callers[place->second];
    caller.waits.emplace_back(task.serial(), stake);
    streams.insert(task.stream());
    if (stake.taken == 0) continue;
    // Whoever asked, an acquire of several names keeps those that it has until its wait ends.
    task_of(*stake.hold).empty() ? surveyor.add({{caller.waits.back()}, {stake}}, true)
                                 : caller.holds.push_back(stake);
  }

  for (const Stream* stream : streams) {
    survey.work += stream->tasks.size();
    for (const auto& [id, task] : stream->tasks) {
      const Stake stake = task->stake();
      if (stake.hold == nullptr || stake.is_waiting()) continue;
      const auto place = places.find({stream, task_of(*stake.hold)});
      if (place == places.end()) continue;
      // A process's young holds come and go while it waits.
      if (place->first.second.empty() && now - stake.hold->granted < insight::kNotable) continue;
      callers[place->second].holds.push_back(stake);
    }
  }

  // One caller with a great many holds must not take the room of all the others.
  std::ranges::stable_sort(callers, {}, [](const Stakes& caller) { return caller.holds.size(); });
  for (const bool tasks : {true, false}) {
    for (const Stakes& caller : callers) {
      // With two waits at once, it is not what its client said.
      const bool is_task =
          caller.waits.size() == 1 && !task_of(*caller.waits[0].second.hold).empty();
      if (is_task == tasks) surveyor.add(caller, is_task);
    }
  }
  return survey;
}

}  // namespace lockbroker::core
