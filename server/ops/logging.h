#pragma once

#include "server/config/settings.h"

namespace lockbroker::ops {

// Sends spdlog's default logger, and gRPC's own lines, to stderr. Any text may be logged as it is:
// each message is escaped into one line. Logging never waits for stderr; what cannot be written
// for long is dropped, and counted in a later line. Call it before other threads log.
void start_logging(const config::Log& settings);

// Waits until all that was logged is written, but gives up on a blocked stderr after two seconds.
void stop_logging();

}  // namespace lockbroker::ops
