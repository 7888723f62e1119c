#include "server/api/session_call.h"

#include "server/api/arena.h"
#include "server/api/commands.h"
#include "server/api/events.h"

namespace lockbroker::api {
namespace {

// One more event of the largest size still leaves a response under the 4 MiB that clients take.
constexpr size_t kFullResponse = size_t{512} << 10;

}  // namespace

SessionCall::SessionCall(Endpoint& endpoint, Request request)
    : Call(endpoint, Access::kClient, Kind::kStream), request_(std::move(request)) {}

void SessionCall::accept(Endpoint& endpoint, Request request) {
  auto* call = new SessionCall(endpoint, std::move(request));
  call->request_(&call->context_, &call->responder_, call->tag(kAccepted));
}

void SessionCall::begin(Time /*now*/) {
  responder_.SendInitialMetadata(tag(kWritten));
  read();
}

void SessionCall::read() {
  if (reading_ || !is_open() || is_congested()) return;
  reading_ = true;
  responder_.Read(&received_, tag(kRead));
}

void SessionCall::on_read(bool ok, Time now) {
  if (!is_open() || service_.stopping) return;
  if (!ok) {
    half_closed_ = true;
    if (endpoint_.local && !may_have_timed_out(now))
      core::Broker::close(*this, core::Ending::kLetGo, now);
    return end_with({});
  }
  heard_ = now;
  grpc::Slice bytes;
  const bool whole =
      received_.TrySingleSlice(&bytes).ok() || received_.DumpToSingleSlice(&bytes).ok();
  received_.Clear();
  const auto client_time =
      whole ? run_session_request({reinterpret_cast<const char*>(bytes.begin()), bytes.size()},
                                  service_.broker, *this, {service_.settings, now})
            : std::nullopt;
  if (!client_time) return end_with({grpc::INVALID_ARGUMENT, "a message is not a SessionRequest"});
  clock_.note(*client_time, now);
  reading_ = false;
  defer([this] { read(); });
}

void SessionCall::write_events(Time now) {
  Scratch<v1::SessionResponse> response;
  response->set_client_time_ms(clock_.at_least(now));
  for (size_t size = 0; size < kFullResponse && has_events();) {
    core::Event event = pop();
    size += size_of(event);
    write(event, {now, deadline_}, *response->add_events());
  }
  const grpc::Slice bytes(response->ByteSizeLong());
  response->SerializeWithCachedSizesToArray(const_cast<uint8_t*>(bytes.begin()));
  responder_.Write(grpc::ByteBuffer(&bytes, 1), tag(kWritten));
}

void SessionCall::finish(const grpc::Status& status) { responder_.Finish(status, finishing_tag()); }

}  // namespace lockbroker::api
