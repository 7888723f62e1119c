#include "client/cpp/src/command.h"

#include <algorithm>

#include "lockbroker/v1/broker.pb.h"

namespace lockbroker::detail {
namespace {

constexpr size_t kCommandOverhead = 192;
constexpr size_t kNameOverhead = 8;

int32_t wait_to_wire(std::optional<Millis> wait) {
  return !wait || wait->count() >= INT32_MAX ? -1 : std::max(0, to_wire(*wait));
}

int64_t ttl_to_wire(Millis ttl) {
  if (ttl == kBrokersTtl) return 0;
  return ttl == kNeverExpires ? -1 : ttl.count();
}

void write_put(const Command& command, v1::PutRequest& put) {
  put.set_key(command.name);
  if (command.value) put.set_value(*command.value);
  put.set_ttl_ms(ttl_to_wire(command.ttl));
  put.set_stale_ms(command.stale.count());
  put.set_if_absent(command.if_absent);
}

void write_fill(const Command& command, v1::FillRequest& fill) {
  if (command.value && command.loader_failed) {
    // A broker that knows no failures would store an empty value, but it refuses this TTL.
    fill.set_ttl_ms(ttl_to_wire(kNeverExpires));
    return fill.set_failure(*command.value);
  }
  if (command.value) fill.set_value(*command.value);
  fill.set_absent(!command.value);
  fill.set_ttl_ms(ttl_to_wire(command.ttl));
}

void write_message(const Command& command, Command::Message message, v1::SessionCommand& wire) {
  wire.set_id(command.id);
  wire.set_asked_at_ms(to_wire(command.asked_at));
  wire.set_generation(command.generation);
  if (command.again && !command.token.empty()) {
    wire.mutable_resume()->set_token(command.token);
    wire.mutable_resume()->set_deadline_ms(to_wire(command.deadline));
  }
  const LockOptions& options = command.options;
  switch (message) {
    case Command::Message::kAcquire:
      return write_acquire(command.name, options, *wire.mutable_acquire());
    case Command::Message::kGetOrLoad:
      if (options.wait) wire.mutable_get_or_load()->set_wait_ms(wait_to_wire(options.wait));
      wire.mutable_get_or_load()->set_stale_ms(command.stale.count());
      return wire.mutable_get_or_load()->set_key(command.name);
    case Command::Message::kGet:
      return wire.mutable_get()->set_key(command.name);
    case Command::Message::kPut:
      return write_put(command, *wire.mutable_put());
    case Command::Message::kClear:
      return wire.mutable_clear()->set_prefix(command.name);
    case Command::Message::kInvalidate:
      return wire.mutable_invalidate()->set_key(command.name);
    case Command::Message::kRelease:
      if (command.lost) wire.mutable_release()->set_token(command.token);
      return wire.mutable_release()->set_keep_ms(to_wire(command.keep));
    case Command::Message::kFill:
      return write_fill(command, *wire.mutable_fill());
    case Command::Message::kAbandon:
      wire.mutable_abandon();
  }
}

template <class T, class MakeValue>
void call_back(Answer& answer, const MakeValue& make_value) {
  const auto* callback = std::get_if<Callback<T>>(&answer.recipient);
  if (callback == nullptr) return;
  auto& error = answer.outcome.error;
  Result<T> result = error ? Result<T>(std::move(*error)) : Result<T>(make_value());
  if (*callback) (*callback)(std::move(result));
}

}  // namespace

int32_t to_wire(Millis duration) {
  return static_cast<int32_t>(std::clamp<int64_t>(duration.count(), INT32_MIN, INT32_MAX));
}

void write_acquire(const std::string& name, const LockOptions& options,
                   v1::AcquireRequest& request) {
  request.set_name(name);
  for (const std::string& extra : options.extra_names) request.add_extra_names(extra);
  if (options.mode == Mode::kShared) request.set_mode(v1::LOCK_MODE_SHARED);
  if (options.mode == Mode::kSemaphore) request.set_mode(v1::LOCK_MODE_SEMAPHORE);
  request.set_wait_ms(wait_to_wire(options.wait));
  request.set_capacity(options.capacity);
  request.set_permits(options.permits);
  request.set_lease_ms(to_wire(options.lease));
  request.set_max_hold_ms(to_wire(options.max_hold));
  request.set_sticky(options.sticky.value_or(false));
  // Setting an empty string would allocate one.
  if (!options.label.empty()) request.set_label(options.label);
  if (!options.reentry_key.empty()) request.set_reentry_key(options.reentry_key);
  if (options.task) request.set_task(*options.task);
}

void Command::write(v1::SessionRequest& request) {
  // A new stream can free a grant that was never read only by asking for it first.
  if (!withdrawn || (again && token.empty()))
    write_message(*this, message, *request.add_commands());
  if (withdrawn) write_message(*this, Message::kRelease, *request.add_commands());
  queued = again = false;
  sent = true;
}

size_t Command::bytes() const {
  size_t total = kCommandOverhead + (again ? token.size() : 0);
  if (message == Message::kRelease) return total + token.size();
  if (value) total += value->size();
  if (message == Message::kFill) return total;
  if (options.task) total += options.task->size();
  for (const std::string& extra : options.extra_names) total += extra.size() + kNameOverhead;
  return total + name.size() + options.label.size() + options.reentry_key.size();
}

Error Command::lost_error() const {
  const char* ran_out = reaches_max_hold ? "it reached max_hold" : "no renewal came in time";
  return {ErrorCode::kLost, "lost the lock " + name + ": " + (cause.empty() ? ran_out : cause)};
}

Lookup Command::lookup(CommandPtr command, Outcome outcome) {
  if (outcome.granted) return {.load = Load(hold(std::move(command)))};
  return {.value = std::move(outcome.value)};
}

void Answer::deliver() {
  command->on_cancel.reset();
  call_back<Hold>(*this, [&] { return Command::hold(std::move(command)); });
  call_back<Lookup>(*this, [&] { return Command::lookup(std::move(command), std::move(outcome)); });
  call_back<bool>(*this, [&] { return outcome.stored; });
  call_back<std::optional<Entry>>(*this, [&] { return std::move(outcome).entry(); });
  call_back<int64_t>(*this, [&] { return outcome.count; });
  call_back<std::monostate>(*this, [] { return std::monostate{}; });
}

}  // namespace lockbroker::detail
