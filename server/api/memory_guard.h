#pragma once

#include <functional>

#include "server/api/call.h"
#include "server/redis/alarm.h"

namespace lockbroker::api {

// Measures the memory between commands, the more often the less is left, and acts on what refusing
// commands cannot stop: gRPC takes in requests of any size, and keeps responses that nobody reads.
class MemoryGuard {
 public:
  // `cut_floods` closes the connections on which much is arriving. `trim` gives free memory back.
  MemoryGuard(Service& service, std::function<void()> cut_floods, std::function<void()> trim);

 private:
  void look(Time now);
  void report(Time now);

  Service& service_;
  std::function<void()> cut_floods_;
  std::function<void()> trim_;
  redis::Alarm alarm_;
  size_t low_ = 0;
  Time trimmed_at_;
  Time reported_at_ = Time::min();
  uint64_t refusals_reported_ = 0;
};

}  // namespace lockbroker::api
