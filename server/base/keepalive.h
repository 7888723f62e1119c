#pragma once

#include <atomic>
#include <string_view>

#include "server/base/time.h"

// gRPC ends a silent client's calls just as it ends those that a client cancels. Only its log tells
// the two apart, and it writes there before it ends them.
namespace lockbroker::keepalive {

inline std::atomic<Time> last_timeout = Time::min();

inline void note_grpc_log(std::string_view line) {
  if (line.find("Keepalive watchdog fired") != std::string_view::npos) last_timeout = Clock::now();
}

}  // namespace lockbroker::keepalive
