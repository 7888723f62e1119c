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

// The value that the event carries, or null.
const std::string* value_in(const Event& event) {
  const Cached* cached = std::get_if<Cached>(&event.body);
  if (const auto* got = std::get_if<Got>(&event.body); got && got->cached) cached = &*got->cached;
  if (const auto* filled = std::get_if<Filled>(&event.body); filled && filled->stale) {
    cached = &*filled->stale;
  }
  return cached != nullptr && !cached->repeat ? cached->value.get() : nullptr;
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
    size += state->name.size() + size_of_parties(state->view->holders) +
            size_of_parties(state->view->waiters);
  } else if (const std::string* value = value_in(event)) {
    size += value->size();
  }
  return size;
}

void Stream::afford(Event& event) const {
  // A state with no name tells of a force-release, which has happened.
  const auto* state = std::get_if<State>(&event.body);
  const bool is_read = state != nullptr ? !state->name.empty() : value_in(event) != nullptr;
  if (memory == nullptr || !is_read) return;
  const size_t size = size_of(event);
  memory->note(size);
  if (size >= MemoryBudget::kLarge && memory->is_full()) event.body = out_of_memory(*memory);
}

void Stream::push(Event&& event) {
  afford(event);
  const size_t size = size_of(event);
  bytes_ += size;
  if (size > kLargeValue && value_in(event) != nullptr) {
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
  } else if (std::holds_alternative<Got>(event.body) ||
             std::holds_alternative<Filled>(event.body)) {
    last_value_.reset();  // a client may take a Cached within these for the last one
  }
  return event;
}

}  // namespace lockbroker::core
