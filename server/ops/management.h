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

  // The port that it listens on, which the system chose if the address's was 0.
  [[nodiscard]] uint16_t port() const;

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace lockbroker::ops
