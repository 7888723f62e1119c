#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "server/base/stats.h"
#include "server/config/settings.h"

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
  // Ends every call, now and from now on. Holders get `lost`, and their holds are left to expire.
  void end_calls(Time now);

 private:
  class Listeners;

  std::unique_ptr<Service> service_;
  std::vector<std::unique_ptr<Listeners>> listeners_;
};

}  // namespace lockbroker::api
