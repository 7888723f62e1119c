#include "server/core/actor.h"

#include "server/core/context.h"

namespace lockbroker::core {

namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr size_t kSlotBytes = 0;  // or a use after free would go unseen
#else
constexpr size_t kSlotBytes = Actor::kReusedBytes;
#endif
using Slot = std::array<char, kSlotBytes>;
thread_local std::unique_ptr<Slot> vacant_slot;

}  // namespace

void* Actor::operator new(size_t size) {
  if (size > kSlotBytes) return ::operator new(size);
  return vacant_slot ? vacant_slot.release() : new Slot;
}

void Actor::operator delete(void* memory, size_t size) {
  if (size > kSlotBytes) return ::operator delete(memory);
  vacant_slot.reset(static_cast<Slot*>(memory));
}

void Actor::sweep() { context_.sweep(); }

void Actor::wake_at(Time due) { context_.schedule(*this, due); }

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
