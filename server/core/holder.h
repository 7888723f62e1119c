#pragma once

#include "server/core/renewer.h"

namespace lockbroker::core {

// A hold that lives on a stream.
class Holder final : public Renewer {
 public:
  using Renewer::Renewer;

  void on_notice(store::Notice notice, Time now) override;
  void on_closed(Time now) override;
  void release(Millis keep, Time now) override;
  void orphan(Ending ending, Time now) override;

 private:
  void renew(Reply done) override;
  void on_lost(Loss cause, Time now) override;
  void note_end(Time now);
};

}  // namespace lockbroker::core
