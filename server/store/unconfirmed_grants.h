#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "server/redis/alarm.h"
#include "server/store/gate.h"

namespace lockbroker::store {

// Grants that were made on old evidence for their master, and wait for newer.
//
// The master may have been replaced since. A hold that has been restored on its successor is no
// longer renewed here, so its key runs out, and the lock seems free.
class UnconfirmedGrants {
 public:
  explicit UnconfirmedGrants(GateContext& context)
      : context_(context), alarm_(context.loop, [this] { settle(); }) {}

  // The latest evidence must be no older than this for a grant that is made at `now`.
  [[nodiscard]] Time needed_at(Time now) const {
    return now - Timing::grant_window(context_.timing().lease);
  }
  // Makes the acquire's `done` wait, should its result be a grant.
  void intercept(Op& acquire, const std::shared_ptr<Gate>& gate);

 private:
  struct Grant {
    std::shared_ptr<Gate> gate;
    std::string era;
    Result result;
    std::function<void(const Result&)> done;
  };

  void settle();

  GateContext& context_;
  std::vector<Grant> grants_;
  redis::Alarm alarm_;
};

}  // namespace lockbroker::store
