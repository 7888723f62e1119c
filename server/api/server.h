#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "server/base/stats.h"
#include "server/config/settings.h"
#include "server/redis/alarm.h"

namespace lockbroker {
class Loop;
}
namespace lockbroker::core {
class Broker;
}

namespace lockbroker::api {

struct Service;

// Serves the API on every listener, from threads of its own that take turns on the loop.
class Server {
 public:
  struct Parts {
    Loop& loop;
    const config::Settings& settings;
    core::Broker& broker;
    Stats& stats;
    std::function<Snapshot()> snapshot;
    std::function<Readiness()> readiness;
  };

  // Throws if it cannot listen. Make and destroy it outside a turn; call the rest within one.
  explicit Server(Parts parts);
  ~Server();

  [[nodiscard]] size_t streams() const;
  // Beyond loopback, asks the clients that can resume their holds to move, now and from now on.
  void drain(Time now);
  // Ends every call, now and from now on. Holds are left to be resumed, or with a `lost` to expire.
  void end_calls(Time now);

 private:
  class Listeners;

  void check_connections(Time now);

  std::unique_ptr<Service> service_;
  redis::Alarm round_;
  Time last_round_;
  Time awake_since_;
  std::vector<std::unique_ptr<Listeners>> listeners_;
};

}  // namespace lockbroker::api
