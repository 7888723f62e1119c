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

  // Stores the value, or without one the fact that there is none, and ends the turn.
  void fill(const store::Value& value, Millis ttl, Time now);

 private:
  void renew(Reply done, Time now) override;
  void on_lost(Loss cause, Time now) override;
  [[nodiscard]] store::CacheOp op(store::CacheVerb verb) const;
};

// Fills, yields or invalidates, and goes on after its caller has gone.
class CacheCommand final : public Task {
 public:
  CacheCommand(Context& context, store::Serial serial, Caller caller, store::CacheOp op);
  ~CacheCommand() override;

  void step(Time now) override;
  void shut_down(Time /*now*/) override {}

 private:
  void on_result(const store::Result& result);

  store::CacheOp op_;
  Time started_ = Time::max();
};

}  // namespace lockbroker::core
