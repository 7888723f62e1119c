#pragma once

#include "server/core/actor.h"
#include "server/core/hold.h"

namespace lockbroker::core {

// Remembers a hold that no stream watches, or one released with keep_ms, in case Redis forgets it.
class FixedLease final : public Actor {
 public:
  FixedLease(Context& context, store::Serial serial, Hold hold, Time expires, bool kept);
  ~FixedLease() override;

  // Takes the place of the actor with `serial`. A hold remembered already gets the later expiry.
  static void remember(Context& context, store::Serial serial, Hold hold, Time expires, Time now);
  // The one that a token's hold has on this broker, or null.
  [[nodiscard]] static FixedLease* find(const Context& context, const Hold& hold);

  [[nodiscard]] const Hold& hold() const { return hold_; }
  // Gives the hold up to a successor, which must take this serial.
  [[nodiscard]] Hold take(Time now);

  void step(Time now) override;
  void on_notice(store::Notice notice, Time now) override;
  void on_closed(Time now) override;
  [[nodiscard]] Time held_since() const override { return kept_ ? Time::max() : hold_.granted; }

 private:
  void on_checked(const store::Result& result);
  void unlist();
  void forget();

  Hold hold_;
  Time expires_;
  Time check_at_ = Time::min();
  bool kept_;
  bool listed_ = false;
};

// Extends the hold that a token names.
class Renewal final : public Task {
 public:
  Renewal(Context& context, store::Serial serial, Caller caller, Token token, Millis lease);

  void step(Time now) override;
  void orphan(Ending ending, Time now) override;

 private:
  void on_result(const store::Result& result);

  int64_t ends_at_;
  Hold hold_;
  Time started_ = Time::max();
};

}  // namespace lockbroker::core
