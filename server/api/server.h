#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "server/base/memory_budget.h"
#include "server/base/stats.h"
#include "server/config/settings.h"
#include "server/redis/alarm.h"

namespace lockbroker {
class Loop;
}
namespace lockbroker::core {
class Broker;
}
namespace lockbroker::insight {
class Insight;
}

namespace lockbroker::api {

class MemoryGuard;
struct Service;

// Serves the API on every listener, from threads of its own that take turns on the loop.
class Server {
 public:
  struct Parts {
    Loop& loop;
    const config::Settings& settings;
    core::Broker& broker;
    insight::Insight& insight;
    Stats& stats;
    MemoryBudget& memory;
    std::function<void()> trim_memory;
    std::function<Snapshot()> snapshot;
    std::function<Readiness()> readiness;
  };

  // Throws if it cannot listen. Make and destroy it outside a turn; call the rest within one.
  explicit Server(Parts parts);
  ~Server();

  [[nodiscard]] size_t streams() const;
  // Why the broker cannot serve and should be restarted, or nothing.
  [[nodiscard]] std::string trouble(Time now) const;
  // Beyond loopback, asks the clients that can resume their holds to move, now and from now on.
  void drain(Time now);
  // Ends every call, now and from now on. Holds are left to be resumed, or with a `lost` to expire.
  void end_calls(Time now);

 private:
  class Listeners;

  void check_connections(Time now);
  void take_pulse();
  void cut_floods();

  std::unique_ptr<Service> service_;
  redis::Alarm round_;
  redis::Alarm pulse_;
  Time last_round_;
  Time awake_since_;
  std::vector<std::unique_ptr<Listeners>> listeners_;
  std::unique_ptr<MemoryGuard> guard_;
};

}  // namespace lockbroker::api
