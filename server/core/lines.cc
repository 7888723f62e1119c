#include "server/core/lines.h"

#include "server/core/context.h"
#include "server/core/line.h"

namespace lockbroker::core {

size_t Lines::join(const Key& key, Waiter& waiter, const store::Result& refusal) {
  auto found = lines_.find(key.text());
  if (found == lines_.end()) {
    Line& fresh = context_.make<Line>(context_.new_serial(), key);
    found = lines_.emplace(fresh.key().text(), &fresh).first;
  }
  Line& line = *found->second;
  if (line.join(waiter, refusal)) {
    ++waiters_;
    if (waiter.party().lends) ++desks_;
  }
  return &line.first() == &waiter ? 0 : line.waiters().size() - 1;
}

void Lines::leave(const Key& key, const Waiter& waiter, Time now) {
  const auto found = lines_.find(key.text());
  Line& line = *found->second;
  if (line.waiters().size() == 1) lines_.erase(found);
  --waiters_;
  if (waiter.party().lends) --desks_;
  line.leave(waiter, now);
}

bool Lines::must_yield(const Key& key, store::Serial serial) const {
  if (lines_.empty()) return false;
  const auto found = lines_.find(key.text());
  return found != lines_.end() && found->second->is_parked() &&
         found->second->first().serial() < serial;
}

void Lines::visit_queued(const Key& key, absl::FunctionRef<bool(Actor&)> visit) const {
  if (lines_.empty()) return;
  const auto found = lines_.find(key.text());
  if (found == lines_.end() || found->second->is_parked()) return;
  for (const auto& [serial, waiter] : found->second->waiters()) {
    if (!visit(*waiter)) return;
  }
}

void Lines::recheck_all(Time now) {
  for (const auto& [key, line] : lines_) line->recheck_now(now);
}

}  // namespace lockbroker::core
