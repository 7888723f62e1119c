#pragma once

#include <optional>

#include "lockbroker/v1/broker.pb.h"
#include "server/core/broker.h"

// Requests, validated and turned into commands. A bad one becomes a Failed that names the field.
namespace lockbroker::api {

struct Reading {
  const config::Settings& settings;
  Time now;
};

[[nodiscard]] core::Command read_acquire(const v1::AcquireRequest& request, const Reading& reading);
[[nodiscard]] core::Command read_hold(const v1::AcquireRequest& request, const Reading& reading);
[[nodiscard]] core::Command read_renew(const v1::RenewRequest& request, const Reading& reading);
[[nodiscard]] core::Command read_release(const v1::ReleaseRequest& request, const Reading& reading);
[[nodiscard]] core::Command read_get_or_load(const v1::GetOrLoadRequest& request,
                                             const Reading& reading);
[[nodiscard]] core::Command read_fill(const v1::FillRequest& request, const Reading& reading);
[[nodiscard]] core::Command read_invalidate(const v1::InvalidateRequest& request,
                                            const Reading& reading);
[[nodiscard]] core::Command read_inspect(const v1::InspectRequest& request, const Reading& reading);
[[nodiscard]] core::Command read_watch(const v1::InspectRequest& request, const Reading& reading);
[[nodiscard]] core::Command read_list(const v1::ListRequest& request, const Reading& reading);
[[nodiscard]] core::Command read_force_release(const v1::ForceReleaseRequest& request,
                                               const Reading& reading);

// What a greeted Session says about a command, besides the request in it. Times are the broker's.
struct Sending {
  store::Id hold_id{};
  uint16_t generation = 0;
  Millis age{0};  // since the client's caller asked
  // Of a command that has had a grant: the client's deadline is no earlier than this, and whether
  // it was still ahead when the caller asked.
  Time valid_until = Time::min();
  bool was_valid = false;
};

// Any command but a greeting. Without `sending`, the stream has had none.
[[nodiscard]] core::Command read_session_command(const v1::SessionCommand& command,
                                                 const Reading& reading, const Sending* sending);

// The refusal for the commands of a request that has too many.
[[nodiscard]] std::optional<core::Failed> check_batch(size_t commands, const Reading& reading);

}  // namespace lockbroker::api
