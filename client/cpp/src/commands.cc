#include "client/cpp/src/commands.h"

#include <algorithm>

#include "lockbroker/v1/broker.pb.h"

namespace lockbroker::detail {
namespace {

int32_t wait_left(const Call& call, Time now) {
  if (call.wait_ends == Time::max()) return -1;
  return std::max(0, to_wire(std::chrono::ceil<Millis>(call.wait_ends - now)));
}

void write_question(const Call& call, Time now, v1::SessionCommand& command) {
  switch (call.kind) {
    case Call::Kind::kLock:
      write_acquire(call.name, call.options, *command.mutable_acquire());
      command.mutable_acquire()->set_wait_ms(wait_left(call, now));
      break;
    case Call::Kind::kLoad:
      command.mutable_get_or_load()->set_key(call.name);
      if (call.options.wait) command.mutable_get_or_load()->set_wait_ms(wait_left(call, now));
      break;
    case Call::Kind::kInvalidate:
      command.mutable_invalidate()->set_key(call.name);
      break;
  }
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
  request.set_capacity(options.capacity);
  request.set_permits(options.permits);
  request.set_lease_ms(to_wire(options.lease));
  request.set_max_hold_ms(to_wire(options.max_hold));
  // Setting an empty string would allocate one.
  if (!options.label.empty()) request.set_label(options.label);
  if (!options.reentry_key.empty()) request.set_reentry_key(options.reentry_key);
}

void write_command(Call& call, Time now, v1::SessionCommand& command) {
  command.set_id(call.id);
  if (call.phase == Call::Phase::kAsking) {
    write_question(call, now, command);
  } else if (call.phase == Call::Phase::kFilling) {
    v1::FillRequest& fill = *command.mutable_fill();
    fill.set_ttl_ms(call.ttl.count());
    fill.set_absent(!call.value);
    if (call.value) fill.set_value(std::move(*call.value));
  } else {
    v1::ReleaseRequest& release = *command.mutable_release();
    release.set_keep_ms(to_wire(call.keep));
    if (call.by_token) release.set_token(call.token);
  }
}

}  // namespace lockbroker::detail
