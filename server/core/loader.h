#pragma once

#include "server/core/renewer.h"

namespace lockbroker::core {

// A caller's turn to load a cache key.
class Loader final : public Renewer {
 public:
  using Renewer::Renewer;

  void on_notice(store::Notice notice, Time now) override;
  void release(const Parting& parting, Time now) override;
  void orphan(Ending ending, Time now) override;

  // Ends the turn with this kFill or kFail, whose key and id it fills in.
  void conclude(store::CacheOp last, Time now);
  // Ends the turn, whose value is not fit to store.
  void refuse(Failed refusal, Time now);

 private:
  void renew(Reply done, Time now) override;
  void on_lost(Loss cause, Time now) override;
  [[nodiscard]] std::string_view key() const { return hold_.members[0].key.text(); }
};

}  // namespace lockbroker::core
