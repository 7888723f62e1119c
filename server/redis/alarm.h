#pragma once

#include <functional>
#include <memory>

#include "server/base/time.h"

namespace lockbroker {
class Loop;
}

namespace lockbroker::redis {

// Runs `work` in a later turn.
void post(Loop& loop, std::function<void()> work);

// A timer that rings once, at the earliest time asked for, and never after it is destroyed.
class Alarm {
 public:
  Alarm(Loop& loop, std::function<void()> ring);
  ~Alarm();
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  // Costs only a comparison if it is due by then already.
  void ring_by(Time time);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace lockbroker::redis
