#include "server/api/session_call.h"

#include "server/api/arena.h"

namespace lockbroker::api {

SessionCall::SessionCall(Endpoint& endpoint, Request request)
    : Call(endpoint),
      request_(std::move(request)),
      session_(service_.settings, service_.broker, *this),
      pulse_(service_.loop, [this] { check_pulse(Clock::now()); }) {}

void SessionCall::accept(Endpoint& endpoint, Request request) {
  auto* call = new SessionCall(endpoint, std::move(request));
  call->request_(&call->context_, &call->responder_, call->tag(kAccepted));
}

void SessionCall::begin(Time now) {
  began_ = now;
  session_.sees_death = sees_death();
  responder_.SendInitialMetadata(tag(kWritten));
  read();
}

void SessionCall::read() {
  if (reading_ || !is_open() || is_congested()) return;
  reading_ = true;
  responder_.Read(&received_, tag(kRead));
}

void SessionCall::on_read(bool ok, Time now) {
  if (!is_open() || is_ending()) return received_.Clear();
  if (!ok) {
    half_closed_ = true;
    return end_with({});
  }
  const std::optional<grpc::Slice> bytes = take_received(*v1::SessionRequest::descriptor());
  if (!bytes) return;
  if (const auto fault = session_.receive(text_of(*bytes), now)) {
    return end_with({grpc::INVALID_ARGUMENT, std::string(*fault)});
  }
  heard_ = now;
  if (has_heartbeat()) check_by(next_check());
  reading_ = false;
  defer([this] { read(); });
}

Time SessionCall::next_check() const {
  const Millis heartbeat = heartbeat_of(service_.settings);
  // A client that has come back to a draining broker may have no other, and renews its holds here.
  if (must_move()) return began_ + heartbeat;
  return resumable && sees_death() ? heard_ + 2 * heartbeat : horizon;
}

void SessionCall::check_by(Time time) {
  check_due_ = std::min(check_due_, time);
  pulse_.ring_by(time);
}

void SessionCall::check_pulse(Time now) {
  if (!is_open()) return;
  const Millis heartbeat = heartbeat_of(service_.settings);
  // The broker itself has stalled, and may have heartbeats to read.
  if (now > std::exchange(check_due_, Time::max()) + heartbeat) return check_by(now + heartbeat);
  if (now < next_check()) return check_by(next_check());
  if (must_move()) return shut_down(now);
  if (tasks.empty()) return;
  if (now >= horizon) return cut_for_silence(now);
  // A child of the client may be keeping its connection open.
  watch_for_death(horizon);
  check_by(std::min(horizon, now + 2 * heartbeat));
}

void SessionCall::write_events(Time now) {
  Scratch<v1::SessionResponse> response;
  session_.respond(*response, deadline_, now);
  const grpc::Slice bytes = serialise(*response);
  responder_.Write(grpc::ByteBuffer(&bytes, 1), tag(kWritten));
}

void SessionCall::finish(const grpc::Status& status) { responder_.Finish(status, finishing_tag()); }

}  // namespace lockbroker::api
