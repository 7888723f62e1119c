#pragma once

#include "server/base/timing.h"
#include "server/core/actor.h"
#include "server/core/hold.h"

namespace lockbroker::core {

// The watchdog: renews a hold or a loader's turn for as long as its stream wants it.
class Renewer : public Task {
 public:
  // For a hold that has just been granted, as `result` confirms.
  Renewer(Context& context, store::Serial serial, Caller caller, Hold&& hold,
          const store::Result& result);
  // For a hold that its client brings from another stream. The first renewal resumes it.
  Renewer(Context& context, store::Serial serial, Caller caller, Hold&& hold, Time now);
  ~Renewer() override;

  void step(Time now) final;
  void abandon(Time now) final;
  void shut_down(Time now) final;
  [[nodiscard]] Time held_since() const final { return hold_.granted; }

 protected:
  virtual void renew(Reply done, Time now) = 0;
  // The client has been told. The actor must end.
  virtual void on_lost(Loss cause, Time now) = 0;

  [[nodiscard]] bool is_resuming() const { return resume_by_.has_value(); }
  void renew_now(Time now);
  void lose(Loss cause, Time now);

  Hold hold_;

 private:
  // When the hold is lost, unless Redis confirms it first.
  [[nodiscard]] Time limit() const { return resume_by_.value_or(hold_.valid_until); }
  void on_renewed(const store::Result& result);
  [[nodiscard]] bool confirms(const store::Result& result) const;
  void note_resumed(const store::Result& result);
  void tell_validity();

  Time renew_at_;
  std::optional<Time> resume_by_;
  Time told_until_;
  uint32_t told_mark_;  // the stream's mark after the last event
  bool renew_again_ = false;
};

}  // namespace lockbroker::core
