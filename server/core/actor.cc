#include "server/core/actor.h"

#include "server/core/context.h"
#include "server/core/hold.h"

namespace lockbroker::core {

Actor::~Actor() { context_.extra_names -= extra_names_; }

void Actor::count_names(const Hold& hold) {
  if (hold.members.size() < 2) return;
  extra_names_ = static_cast<uint16_t>(hold.members.size() - 1);
  context_.extra_names += extra_names_;
}

void Actor::sweep() { context_.sweep(); }

void Actor::wake_at(Time due) { context_.schedule(*this, due); }

bool Actor::await_lender(Time started, Time now) {
  if (now >= started + Timing::kLenderWait) return false;
  wake_at(now + Timing::kLenderPoll);
  return true;
}

void Actor::end() { context_.remove(*this); }

void Actor::bury() { context_.bury(*this); }

Task::Task(Context& context, store::Serial serial, Caller caller)
    : Actor(context, serial), caller_(caller) {
  if (caller_.stream != nullptr) caller_.stream->tasks[caller_.id] = this;
}

void Task::orphan(Ending /*ending*/, Time /*now*/) { leave_stream(); }

void Task::shut_down(Time now) {
  answer(Failed{Refusal::kUnavailable, "the broker is shutting down"});
  orphan(Ending::kCut, now);
}

void Task::tell(Event::Body&& body, bool last) { context_.tell(caller_, std::move(body), last); }

void Task::answer(Event::Body&& body) {
  tell(std::move(body), true);
  leave_stream();
}

void Task::leave_stream() {
  if (const Caller caller = pass_caller(); caller.stream != nullptr) {
    caller.stream->tasks.erase(caller.id);
  }
}

bool Task::stall(size_t bytes) {
  if (stream() == nullptr || !stream()->is_congested()) return false;
  stream()->stalled.push({serial(), bytes});
  return true;
}

}  // namespace lockbroker::core
