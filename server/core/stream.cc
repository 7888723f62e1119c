#include "server/core/stream.h"

#include <fmt/format.h>

namespace lockbroker::core {
namespace {

constexpr size_t kLargeValue = 4096;

size_t size_of_parties(const std::vector<store::Listed>& parties) {
  size_t size = 0;
  for (const store::Listed& party : parties) size += sizeof party + party.label.size();
  return size;
}

}  // namespace

Failed out_of_memory(MemoryBudget& memory) {
  ++memory.refusals;
  return {Refusal::kLimit,
          fmt::format("this broker's memory budget of {} MiB is used up (lockbroker.limits.memory)",
                      memory.budget() >> 20)};
}

size_t Stream::size_of(const Event& event) {
  size_t size = sizeof event;
  if (const auto* granted = std::get_if<Granted>(&event.body)) {
    // The token has each name once already.
    size += granted->token.size() * (granted->extra_fences.empty() ? 1 : 2);
  } else if (const auto* failure = std::get_if<Failed>(&event.body)) {
    size += failure->message.size();
  } else if (const auto* state = std::get_if<State>(&event.body); state && state->view) {
    size += size_of_parties(state->view->holders) + size_of_parties(state->view->waiters);
  } else if (const auto* cached = std::get_if<Cached>(&event.body);
             cached && cached->value && !cached->repeat) {
    size += cached->value->size();
  }
  return size;
}

void Stream::afford(Event& event) const {
  // A state with no name tells of a force-release, which has happened.
  const auto* state = std::get_if<State>(&event.body);
  const bool is_read =
      state != nullptr ? !state->name.empty() : std::holds_alternative<Cached>(event.body);
  if (memory == nullptr || !is_read) return;
  const size_t size = size_of(event);
  memory->note(size);
  if (size >= MemoryBudget::kLarge && memory->is_full()) event.body = out_of_memory(*memory);
}

void Stream::push(Event&& event) {
  afford(event);
  const size_t size = size_of(event);
  bytes_ += size;
  if (size > kLargeValue && std::holds_alternative<Cached>(event.body)) {
    values_.push(std::move(event));
  } else {
    events_.push(std::move(event));
    ++pushed_;
  }
  on_event();
}

Event Stream::pop() {
  Event event = (events_.empty() ? values_ : events_).pop();
  bytes_ -= size_of(event);
  afford(event);  // again, since the response will be a copy
  if (auto* cached = takes_repeats ? std::get_if<Cached>(&event.body) : nullptr) {
    cached->repeat = cached->value && cached->value == last_value_.lock();
    last_value_ = cached->value;
  }
  return event;
}

}  // namespace lockbroker::core
