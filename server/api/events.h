#pragma once

#include <grpcpp/support/status_code_enum.h>

#include "lockbroker/v1/broker.pb.h"
#include "server/core/event.h"

// Events, turned into responses.
namespace lockbroker::api {

struct Writing {
  Time now;       // valid_ms starts here
  Time deadline;  // of the stream: it reaches no further

  [[nodiscard]] int32_t valid_ms(Time valid_until) const;
  [[nodiscard]] int64_t ms_since(Time time) const;
};

[[nodiscard]] grpc::StatusCode code_of(Refusal refusal);

// Each returns false for an event that is not such a message.
bool write(core::Event& event, const Writing& writing, v1::Grant& out);
bool write(core::Event& event, const Writing& writing, v1::Renewed& out);
bool write(core::Event& event, const Writing& writing, v1::Released& out);
bool write(core::Event& event, const Writing& writing, v1::Filled& out);
bool write(core::Event& event, const Writing& writing, v1::Invalidated& out);
bool write(core::Event& event, const Writing& writing, v1::Got& out);
bool write(core::Event& event, const Writing& writing, v1::Cleared& out);
bool write(core::Event& event, const Writing& writing, v1::LockState& out);
bool write(core::Event& event, const Writing& writing, v1::Evicted& out);
bool write(core::Event& event, const Writing& writing, v1::HoldEvent& out);
bool write(core::Event& event, const Writing& writing, v1::LoadEvent& out);
bool write(core::Event& event, const Writing& writing, v1::SessionEvent& out);

}  // namespace lockbroker::api
