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
  // Throws if it cannot listen on `address`.
  Management(const config::Address& address, std::function<Snapshot()> snapshot,
             std::function<Readiness()> readiness);
  ~Management();

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace lockbroker::ops
