#include "server/insight/insight.h"

namespace lockbroker::insight {

Insight::Insight(Parts parts)
    : recorder(parts.recorder),
      board(parts.loop, std::move(parts.stores)),
      history(board, recorder),
      fleet(board, parts.settings, Clock::now()),
      deadlocks(board, recorder, parts.settings, parts.stats, std::move(parts.survey)),
      readiness_(std::move(parts.readiness)),
      alarm_(parts.loop, [this] { tick(); }) {
  alarm_.ring_by(Clock::now());
}

void Insight::tick() {
  const Time now = Clock::now();
  alarm_.ring_by(now + Deadlocks::kPeriod);
  deadlocks.tick(now);
  // It joins no fleet on a Redis that it cannot reach, or refuses to use.
  const Readiness readiness = readiness_();
  if (readiness.granting || readiness.opens_in > Millis(0)) fleet.tick(now);
  if (ticks_++ % 2 != 0) return;
  recorder.tick(now);
  history.write(now);
}

void Insight::shut_down(Time now) {
  history.write(now);
  fleet.leave();
}

}  // namespace lockbroker::insight
