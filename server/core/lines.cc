#include "server/core/lines.h"

#include "server/core/actor.h"

// A waiter's step only submits an operation, so lines do not change while they are walked.
namespace lockbroker::core {

bool Lines::join(const Key& key, Actor& waiter, bool parked, Time now) {
  Line& line = lines_[key];
  waiters_ += line.waiters.try_emplace(waiter.serial(), &waiter).second ? 1 : 0;
  if (parked && !line.parked) {
    line.parked = locks_.listen(store::Topic::kFreed, key.text(),
                                [&line](Time heard) { line.waiters.begin()->second->step(heard); });
  } else if (!parked && line.parked) {
    line.parked.reset();
    for (const auto& [serial, other] : line.waiters) {
      if (other != &waiter) other->step(now);
    }
  }
  return line.waiters.begin()->second == &waiter;
}

void Lines::leave(const Key& key, const Actor& waiter, Time now) {
  const auto found = lines_.find(key);
  Line& line = found->second;
  const bool was_first = line.waiters.begin()->second == &waiter;
  waiters_ -= line.waiters.erase(waiter.serial());
  if (line.waiters.empty()) {
    lines_.erase(found);
  } else if (line.parked && was_first) {
    line.waiters.begin()->second->step(now);
  }
}

bool Lines::must_yield(const Key& key, store::Serial serial) const {
  if (lines_.empty()) return false;
  const auto found = lines_.find(key);
  return found != lines_.end() && found->second.parked &&
         found->second.waiters.begin()->first < serial;
}

void Lines::visit_queued(const Key& key, absl::FunctionRef<bool(Actor&)> visit) const {
  if (lines_.empty()) return;
  const auto found = lines_.find(key);
  if (found == lines_.end() || found->second.parked) return;
  for (const auto& [serial, waiter] : found->second.waiters) {
    if (!visit(*waiter)) return;
  }
}

void Lines::step_all(Time now) {
  for (const auto& [key, line] : lines_) {
    for (const auto& [serial, waiter] : line.waiters) waiter->step(now);
  }
}

}  // namespace lockbroker::core
