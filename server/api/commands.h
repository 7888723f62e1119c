#pragma once

#include <string_view>
#include <vector>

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

// Runs the commands of one serialised SessionRequest, and returns its client_time_ms. A bad command
// fails alone. Nothing is returned, or run, if the bytes are no such message.
[[nodiscard]] std::optional<int64_t> run_session_request(std::string_view bytes,
                                                         core::Broker& broker, core::Stream& stream,
                                                         const Reading& reading);

}  // namespace lockbroker::api
