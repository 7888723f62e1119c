#include "server/core/stream.h"

namespace lockbroker::core {
namespace {

constexpr size_t kLargeValue = 4096;

}  // namespace

size_t Stream::size_of(const Event& event) {
  size_t size = sizeof event;
  if (const auto* granted = std::get_if<Granted>(&event.body)) {
    // The token has each name once already.
    size += granted->token.size() * (granted->extra_fences.empty() ? 1 : 2);
  } else if (const auto* failure = std::get_if<Failed>(&event.body)) {
    size += failure->message.size();
  } else if (const auto* cached = std::get_if<Cached>(&event.body);
             cached && cached->value && !cached->repeat) {
    size += cached->value->size();
  }
  return size;
}

void Stream::push(Event&& event) {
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
  if (auto* cached = takes_repeats ? std::get_if<Cached>(&event.body) : nullptr) {
    cached->repeat = cached->value && cached->value == last_value_.lock();
    last_value_ = cached->value;
  }
  return event;
}

}  // namespace lockbroker::core
