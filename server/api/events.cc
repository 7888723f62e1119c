#include "server/api/events.h"

#include <algorithm>
#include <limits>

#include "server/api/owners.h"

namespace lockbroker::api {
namespace {

// Clients refuse a message above 4 MiB unless told otherwise.
constexpr size_t kMostBytesOfList = size_t{3} << 19;

template <class Message>
void set_validity(const core::Validity& validity, const Writing& writing, Message& out) {
  out.set_valid_ms(writing.valid_ms(validity.until));
  out.set_grace_ms(static_cast<int32_t>(validity.grace.count()));
  out.set_reaches_max_hold(validity.reaches_max_hold && validity.until <= writing.deadline);
}

void set(core::Granted& granted, const Writing& writing, v1::Grant& out) {
  out.set_token(std::move(granted.token));
  out.set_fence(granted.fence);
  set_validity(granted.validity, writing, out);
  out.set_waited_ms(writing.ms_since(granted.arrived));
  for (const auto& [name, fence] : granted.extra_fences)
    (*out.mutable_extra_fences())[name] = fence;
}

void set(const core::Renewed& renewed, const Writing& writing, v1::Renewed& out) {
  set_validity(renewed.validity, writing, out);
}

void set(const core::Released& released, const Writing& /*writing*/, v1::Released& out) {
  out.set_was_held(released.was_held);
}

void set(const core::Lost& lost, const Writing& /*writing*/, v1::Lost& out) {
  out.set_reason(static_cast<v1::Lost::Reason>(static_cast<int>(lost.cause) + 1));
  out.set_message(std::string(core::describe(lost.cause)));
}

void set(const core::Welcome& welcome, const Writing& /*writing*/, v1::Welcome& out) {
  out.set_lease_ms(static_cast<int32_t>(welcome.lease.count()));
  out.set_heartbeat_ms(static_cast<int32_t>(welcome.heartbeat.count()));
  out.set_max_commands(static_cast<int32_t>(std::min<size_t>(welcome.most_commands, INT32_MAX)));
  out.set_max_request_bytes(static_cast<int32_t>(welcome.most_bytes));
  out.set_sees_death(welcome.sees_death);
}

void set(core::Failed& failed, const Writing& /*writing*/, v1::Failed& out) {
  out.set_code(code_of(failed.refusal));
  out.set_message(std::move(failed.message));
  out.set_opens_in_ms(static_cast<int32_t>(failed.opens_in.count()));
}

void set(const core::Cached& cached, const Writing& /*writing*/, v1::Cached& out) {
  out.set_stale(cached.stale);
  if (cached.repeat) return out.set_repeat(true);
  cached.value ? out.set_value(*cached.value) : out.set_absent(true);
}

void set(const core::Filled& filled, const Writing& writing, v1::Filled& out) {
  out.set_stored(filled.stored);
  if (filled.stale) set(*filled.stale, writing, *out.mutable_stale());
}

void set(const core::Got& got, const Writing& writing, v1::Got& out) {
  if (got.cached) set(*got.cached, writing, *out.mutable_cached());
}

void set(const core::Cleared& cleared, const Writing& /*writing*/, v1::Cleared& out) {
  out.set_count(cleared.count);
}

void set(const core::Done& /*done*/, const Writing& /*writing*/, v1::Invalidated& /*out*/) {}

void list(const std::vector<store::Listed>& parties,
          google::protobuf::RepeatedPtrField<v1::Party>& out) {
  size_t bytes = 0;
  for (const store::Listed& party : parties) {
    bytes += party.label.size() + party.broker.size() + party.owner.size() + 64;
    if (bytes > kMostBytesOfList) return;
    v1::Party& shown = *out.Add();
    shown.set_label(party.label);
    shown.set_broker(party.broker);
    shown.set_mode(static_cast<v1::LockMode>(static_cast<int>(party.mode) + 1));
    shown.set_permits(static_cast<int32_t>(party.permits));
    shown.set_fence(party.fence);
    shown.set_age_ms(party.age.count());
    shown.set_expires_in_ms(party.expires_in.count());
    shown.set_kept(party.kept);
    shown.set_lender(party.lends);
    write_owner(party.owner, shown);
  }
}

void set(core::State& state, const Writing& /*writing*/, v1::LockState& out) {
  const store::LockView& view = *state.view;
  out.set_name(std::move(state.name));
  list(view.holders, *out.mutable_holders());
  list(view.waiters, *out.mutable_waiters());
  out.set_capacity(static_cast<int32_t>(view.capacity));
  out.set_foreign(view.foreign);
  out.set_holder_count(view.holder_count);
  out.set_waiter_count(view.waiter_count);
}

void set(const core::State& state, const Writing& /*writing*/, v1::Evicted& out) {
  list(state.view->holders, *out.mutable_holders());
}

// Fills the message if the event is a `Body`.
template <class Body, class Message>
bool as(core::Event& event, const Writing& writing, Message& out) {
  auto* body = std::get_if<Body>(&event.body);
  if (body != nullptr) set(*body, writing, out);
  return body != nullptr;
}

// The same for one field of a oneof.
template <class Body, class Message, class Field>
bool as(core::Event& event, const Writing& writing, Message& out, Field* (Message::*field)()) {
  return std::holds_alternative<Body>(event.body) && as<Body>(event, writing, *(out.*field)());
}

template <class Message>
bool as_renewable(core::Event& event, const Writing& writing, Message& out) {
  return as<core::Granted>(event, writing, out, &Message::mutable_granted) ||
         as<core::Renewed>(event, writing, out, &Message::mutable_renewed) ||
         as<core::Lost>(event, writing, out, &Message::mutable_lost);
}

template <class Message>
bool as_load(core::Event& event, const Writing& writing, Message& out) {
  return as<core::Cached>(event, writing, out, &Message::mutable_cached) ||
         as<core::Filled>(event, writing, out, &Message::mutable_filled);
}

}  // namespace

int32_t Writing::valid_ms(Time valid_until) const {
  const auto left = std::chrono::floor<Millis>(std::min(valid_until, deadline) - now);
  return static_cast<int32_t>(
      std::clamp<int64_t>(left.count(), 0, std::numeric_limits<int32_t>::max()));
}

int64_t Writing::ms_since(Time time) const {
  return std::chrono::floor<Millis>(now - time).count();
}

grpc::StatusCode code_of(Refusal refusal) {
  constexpr std::array<grpc::StatusCode, kRefusalNames.size()> kCodes{grpc::ABORTED,
                                                                      grpc::NOT_FOUND,
                                                                      grpc::FAILED_PRECONDITION,
                                                                      grpc::INVALID_ARGUMENT,
                                                                      grpc::RESOURCE_EXHAUSTED,
                                                                      grpc::UNAVAILABLE,
                                                                      grpc::UNAVAILABLE,
                                                                      grpc::UNKNOWN};
  return kCodes[static_cast<size_t>(refusal)];
}

bool write(core::Event& event, const Writing& writing, v1::Grant& out) {
  return as<core::Granted>(event, writing, out);
}

bool write(core::Event& event, const Writing& writing, v1::Renewed& out) {
  return as<core::Renewed>(event, writing, out);
}

bool write(core::Event& event, const Writing& writing, v1::Released& out) {
  return as<core::Released>(event, writing, out);
}

bool write(core::Event& event, const Writing& writing, v1::Filled& out) {
  return as<core::Filled>(event, writing, out);
}

bool write(core::Event& event, const Writing& writing, v1::Invalidated& out) {
  return as<core::Done>(event, writing, out);
}

bool write(core::Event& event, const Writing& writing, v1::Got& out) {
  return as<core::Got>(event, writing, out);
}

bool write(core::Event& event, const Writing& writing, v1::Cleared& out) {
  return as<core::Cleared>(event, writing, out);
}

bool write(core::Event& event, const Writing& writing, v1::LockState& out) {
  return as<core::State>(event, writing, out);
}

bool write(core::Event& event, const Writing& writing, v1::Evicted& out) {
  return as<core::State>(event, writing, out);
}

bool write(core::Event& event, const Writing& writing, v1::HoldEvent& out) {
  return as_renewable(event, writing, out) ||
         as<core::Released>(event, writing, out, &v1::HoldEvent::mutable_released);
}

bool write(core::Event& event, const Writing& writing, v1::LoadEvent& out) {
  return as_renewable(event, writing, out) || as_load(event, writing, out);
}

bool write(core::Event& event, const Writing& writing, v1::SessionEvent& out) {
  using Out = v1::SessionEvent;
  out.set_id(event.id);
  return as_renewable(event, writing, out) ||
         as<core::Released>(event, writing, out, &Out::mutable_released) ||
         as<core::Failed>(event, writing, out, &Out::mutable_failed) ||
         as_load(event, writing, out) ||
         as<core::Done>(event, writing, out, &Out::mutable_invalidated) ||
         as<core::Got>(event, writing, out, &Out::mutable_got) ||
         as<core::Cleared>(event, writing, out, &Out::mutable_cleared) ||
         as<core::Welcome>(event, writing, out, &Out::mutable_welcome);
}

}  // namespace lockbroker::api
