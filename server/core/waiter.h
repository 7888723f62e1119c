#pragma once

#include "server/core/actor.h"
#include "server/core/hold.h"

namespace lockbroker::core {

struct Acquire {
  Hold hold;                   // with no fences yet
  size_t primary = 0;          // the member that the request's `name` means
  bool lists_primary = false;  // `extra_names` has it too
  Millis max_hold{0};
  Time arrived;
  Time deadline;  // of the wait
};

// Takes the locks of an acquire in order, and hands the hold on once it has them all.
class Waiter final : public Task {
 public:
  Waiter(Context& context, store::Serial serial, Caller caller, Acquire&& acquire);
  ~Waiter() override;

  void step(Time now) override;
  void on_notice(store::Notice notice, Time now) override;
  void on_closed(Time now) override;
  void release(Millis keep, Time now) override;
  void orphan(Ending ending, Time now) override;

  // Asks Redis now, unless it is doing so already.
  void nudge(Time now);
  [[nodiscard]] Mode mode() const { return acquire_.hold.party.mode; }

 private:
  [[nodiscard]] Hold& hold() { return acquire_.hold; }
  [[nodiscard]] Millis taking_lease() const;
  // When max_hold_ms runs out, if this is the last member's grant.
  [[nodiscard]] Time end_of(const store::Result& result) const;
  [[nodiscard]] store::Op acquire_op(size_t member);
  void rush();
  void on_rushed(const std::vector<store::Result>& results, Time now);
  void try_next(Time now);
  void on_tried(const store::Result& result);
  void on_taken(const store::Result& result);
  void note_taken(const store::Result& result);
  void on_refused(const store::Result& result);
  void renew_taken();
  void on_renewed(const store::Result& result);
  void start_afresh(Time now);
  void retry_or_fail(const store::Result& result);
  void sleep_until(Time time, Time now);
  void leave_line(Time now);
  void grant(const store::Result& result);
  // Frees whatever it has, and then gives the caller the answer.
  void give_up(Event::Body answer, Time now);

  Acquire acquire_;
  size_t taken_ = 0;
  Time renew_at_ = Time::max();  // the members taken so far
  Time ends_ = Time::max();      // by max_hold_ms
  int64_t ends_at_ = 0;          // the same by Redis's clock
  uint16_t attempts_ = 0;
  uint32_t faults_ = 0;
  bool last_try_ = false;
  bool in_redis_ = false;  // the next member may have a record there
  bool strays_ = false;    // so may the later ones, from a rush
  bool rushed_ = false;
  bool in_line_ = false;
  bool step_again_ = false;
  bool missed_closing_ = false;
  bool cancelled_ = false;
};

}  // namespace lockbroker::core
