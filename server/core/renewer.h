#pragma once

#include "server/base/timing.h"
#include "server/core/actor.h"
#include "server/core/hold.h"

namespace lockbroker::core {

// The watchdog: renews a hold or a loader's turn for as long as its stream wants it.
class Renewer : public Task {
 public:
  // `result` is Redis's confirmation of the hold's validity.
  Renewer(Context& context, store::Serial serial, Caller caller, Hold&& hold,
          const store::Result& result);
  ~Renewer() override;

  void step(Time now) final;
  void shut_down(Time now) final;
  [[nodiscard]] Time held_since() const final { return hold_.granted; }

 protected:
  virtual void renew(Reply done) = 0;
  // The client has been told. The actor must end.
  virtual void on_lost(Loss cause, Time now) = 0;

  void renew_now(Time now);
  void lose(Loss cause, Time now);

  Hold hold_;

 private:
  void on_renewed(const store::Result& result);

  Time renew_at_;
  uint32_t told_;  // the stream's mark after the last event
  bool renew_again_ = false;
};

}  // namespace lockbroker::core
