#pragma once

#include <spdlog/logger.h>

namespace lockbroker::ops {

// Sends gRPC's and Protobuf's lines to `logger`, which must never be destroyed. What gRPC calls an
// error is mostly a peer's doing, such as a failed handshake, so it becomes a warning.
void capture_library_logs(spdlog::logger& logger);

}  // namespace lockbroker::ops
