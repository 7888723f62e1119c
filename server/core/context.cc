#include "server/core/context.h"

namespace lockbroker::core {
namespace {

constexpr size_t kMostRenewals = 4096;
// Each has up to some thousands of locks.
constexpr size_t kMostPages = 2;
// So that a crowd of timers does not keep clients and Redis waiting for their turns.
constexpr size_t kStepsPerTick = 4096;
constexpr size_t kBytesPerWaking = size_t{4} << 20;

}  // namespace

Actor& Context::add(std::unique_ptr<Actor> actor) {
  Actor& added = *actor;
  if (auto earlier = std::exchange(actors_[added.serial_], std::move(actor))) {
    retire(std::move(earlier));
  }
  return added;
}

Actor* Context::find(store::Serial serial) const {
  const auto found = actors_.find(serial);
  return found == actors_.end() ? nullptr : found->second.get();
}

void Context::for_each_actor(const std::function<void(Actor&)>& visit) const {
  std::vector<Actor*> all;
  all.reserve(actors_.size());
  for (const auto& [serial, actor] : actors_) all.push_back(actor.get());
  for (Actor* actor : all) {
    if (!actor->ended_) visit(*actor);
  }
}

void Context::remove(Actor& actor) {
  if (!actor.ended_) retire(std::move(actors_.extract(actor.serial_).mapped()));
}

void Context::retire(std::unique_ptr<Actor> actor) {
  schedule(*actor, Time::max());
  actor->ended_ = true;
  if (actor->calls_ > 0) {
    Actor* key = actor.get();
    awaiting_redis_[key] = std::move(actor);
    return;
  }
  if (!std::exchange(sweep_due_, true))
    defer([this] {
      sweep_due_ = false;
      sweep();
    });
  ended_.push_back(std::move(actor));
}

void Context::bury(Actor& actor) {
  if (actor.calls_ == 0) retire(std::move(awaiting_redis_.extract(&actor).mapped()));
}

void Context::schedule(Actor& actor, Time due) {
  if (actor.ended_ || due == actor.due_) return;
  if (actor.due_ != Time::max()) agenda_.erase({actor.due_, actor.serial_});
  actor.due_ = due;
  if (due == Time::max()) return;
  agenda_.try_emplace(agenda_.end(), {due, actor.serial_}, &actor);
  if (due < alarm_) set_alarm(alarm_ = due);
}

void Context::tick(Time now) {
  alarm_ = Time::min();  // no alarm is set until all have stepped
  for (size_t steps = 0; steps < kStepsPerTick && !agenda_.empty(); ++steps) {
    Actor& actor = *agenda_.begin()->second;
    if (actor.due_ > now) break;
    schedule(actor, Time::max());
    actor.step(now);
  }
  alarm_ = agenda_.empty() ? Time::max() : agenda_.begin()->first.first;
  if (!agenda_.empty()) set_alarm(alarm_);
}

void Context::tell(Caller caller, Event::Body&& body, bool last) {
  if (caller.stream == nullptr) return;
  if (const auto* failure = std::get_if<Failed>(&body); failure && caller.stream->has_client) {
    ++stats.refusals[static_cast<size_t>(failure->refusal)];
  }
  caller.stream->push({caller.id, last, std::move(body)});
}

void Context::wake_stalled(Stream& stream, Time now) const {
  for (size_t bytes = 0;
       bytes < kBytesPerWaking && !stream.stalled.empty() && !stream.is_congested();) {
    const auto [serial, size] = stream.stalled.pop();
    if (Actor* actor = find(serial)) {
      bytes += size;
      actor->step(now);
    }
  }
}

bool Context::begin_renewal(const Actor& actor, Urgency urgency) {
  if (renewals_ >= kMostRenewals) {
    renewal_backlogs_[static_cast<size_t>(urgency)].push(actor.serial());
    return false;
  }
  renewals_ += actor.names();
  return true;
}

bool Context::begin_page(const Actor& actor) {
  if (pages_ == kMostPages) {
    page_backlog_.push(actor.serial());
    return false;
  }
  ++pages_;
  return true;
}

void Context::end_page(Time now) {
  --pages_;
  while (pages_ < kMostPages && !page_backlog_.empty()) {
    if (Actor* actor = find(page_backlog_.pop())) actor->step(now);
  }
}

void Context::end_renewal(size_t names, Time now) {
  renewals_ -= names;
  for (Fifo<store::Serial>& backlog : renewal_backlogs_) {
    while (renewals_ < kMostRenewals && !backlog.empty()) {
      if (Actor* actor = find(backlog.pop())) actor->step(now);
    }
  }
}

}  // namespace lockbroker::core
