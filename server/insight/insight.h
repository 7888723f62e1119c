#pragma once

#include "server/insight/deadlocks.h"
#include "server/insight/fleet.h"
#include "server/insight/history.h"
#include "server/redis/alarm.h"

namespace lockbroker::insight {

// All that the operator can ask of the fleet, and the timer that keeps it up to date.
class Insight {
 public:
  struct Parts {
    Loop& loop;
    const config::Settings& settings;
    Stats& stats;
    std::vector<store::Deployment*> stores;  // that keep the locks
    Recorder& recorder;
    std::function<Survey(Time)> survey;
    std::function<Readiness()> readiness;  // of Redis
  };

  // Make it within a turn, and destroy it after the loop stops.
  explicit Insight(Parts parts);

  // Writes what history is left, and leaves the fleet.
  void shut_down(Time now);
  [[nodiscard]] bool is_writing() const { return history.is_writing() || fleet.is_writing(); }

  Recorder& recorder;
  Board board;
  History history;
  Fleet fleet;
  Deadlocks deadlocks;

 private:
  void tick();

  std::function<Readiness()> readiness_;
  redis::Alarm alarm_;
  uint64_t ticks_ = 0;
};

}  // namespace lockbroker::insight
