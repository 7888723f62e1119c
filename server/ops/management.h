#pragma once

#include <functional>
#include <memory>

#include "server/base/stats.h"
#include "server/config/settings.h"

namespace lockbroker::ops {

// Serves /metrics, /healthz and /readyz over HTTP. The callbacks run on a thread of its own, and
// never after its destruction. Idle or slow clients delay nobody else.
class Management {
 public:
  // If one throws, the answer is 503 with its message.
  struct Sources {
    std::function<Snapshot()> snapshot;
    std::function<Readiness()> readiness;
    std::function<std::string()> trouble;  // why the broker should be restarted, or nothing
  };

  // Throws if it cannot listen on `address`.
  Management(const config::Address& address, Sources sources);
  ~Management();

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace lockbroker::ops
