#pragma once

#include "server/core/grant.h"
#include "server/core/observer.h"

namespace lockbroker::core {

class Desk;
class Lender;

// Starts any acquire: as a Borrower if it is sticky and can be lent to, and else as a Waiter.
void start_acquire(Context& context, store::Serial serial, Caller caller, Acquire&& acquire,
                   Time now);

// A sticky acquire that waits at a Desk. Redis knows nothing of it.
class Borrower final : public Task {
 public:
  Borrower(Context& context, store::Serial serial, Caller caller, Acquire&& acquire, Desk& desk);
  ~Borrower() override;

  void step(Time now) override;
  void release(const Parting& parting, Time now) override;
  void orphan(Ending ending, Time now) override;
  [[nodiscard]] Stake stake() const override { return {&acquire_.hold, 0, acquire_.arrived}; }

  // Each of these ends it, once it has left its desk.
  void borrow(Lender& lender, Time now);
  void go_plain(Time now);
  void refuse(Event::Body refusal, Time now);
  void refuse_as_busy(Time now);

  [[nodiscard]] const Acquire& acquire() const { return acquire_; }
  [[nodiscard]] Mode mode() const { return acquire_.hold.party.mode; }
  [[nodiscard]] bool may_reenter() const { return !store::is_blank(acquire_.hold.party.reentry); }

 private:
  void ask_if_it_reenters();

  Acquire acquire_;
  Desk& desk_;
  Waiting waiting_;
  Time ask_at_;  // whether it re-enters
  bool has_asked_ = false;
  bool has_joined_ = false;
};

}  // namespace lockbroker::core
