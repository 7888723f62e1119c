#pragma once

#include "server/core/context.h"
#include "server/core/renewer.h"

namespace lockbroker::core {

// A hold that lives on a stream.
class Holder final : public Renewer {
 public:
  using Renewer::Renewer;

  void on_notice(store::Notice notice, Time now) override;
  void on_closed(Time now) override;
  void release(const Parting& parting, Time now) override;
  void orphan(Ending ending, Time now) override;
  [[nodiscard]] Stake stake() const override { return {&hold_, hold_.members.size()}; }

 private:
  void renew(Reply done, Time now) override;
  void on_lost(Loss cause, Time now) override;
  // Stops renewing, and frees the hold once the client has had time to stop after `deadline`.
  void free_after(Time deadline, Time now, bool may_be_resumed = false);
  void note_release(Time now);
  void note_end(Time now);

  Reentries::Listed listed_{context_.reentries, hold_, serial()};
};

}  // namespace lockbroker::core
