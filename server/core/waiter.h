#pragma once

#include "server/core/claim.h"
#include "server/core/grant.h"
#include "server/core/observer.h"

namespace lockbroker::core {

// Takes the names of an acquire in sorted order, and has the hold granted once it has them all.
//
// To lock a, b, c and d it takes a, and then asks for the other three in one trip. If c is busy,
// it gives d back and waits for c, renewing a and b meanwhile. It never waits while it holds a
// later name, so two callers cannot deadlock.
class Waiter final : public Task {
 public:
  Waiter(Context& context, store::Serial serial, Caller caller, Acquire&& acquire);
  ~Waiter() override;

  void step(Time now) override;
  void on_notice(store::Notice notice, Time now) override;
  void on_closed(Time now) override;
  void release(const Parting& parting, Time now) override;
  void orphan(Ending ending, Time now) override;
  [[nodiscard]] Stake stake() const override;

  // It may be able to enter. It asks Redis now, unless it is doing so already.
  void nudge(Time now);
  [[nodiscard]] bool is_asking() const { return awaits_redis(); }
  [[nodiscard]] const store::Party& party() const { return acquire_.hold.party; }
  [[nodiscard]] Mode mode() const { return acquire_.hold.party.mode; }

 private:
  // What has become of the one trip for all the names after the first.
  enum class Rest : uint8_t {
    kUntried,
    kTried,
    kGivenBack,  // some of them, by an undo that may have been lost: giving up frees them again
  };

  [[nodiscard]] Hold& hold() { return acquire_.hold; }
  [[nodiscard]] bool has_all() const { return taken_ == acquire_.hold.members.size(); }
  [[nodiscard]] Millis taking_lease() const;
  // When max_hold_ms runs out, if this is the last member's grant.
  [[nodiscard]] Time end_of(const store::Result& result) const;
  [[nodiscard]] store::Op acquire_op(size_t member);
  void try_rest();
  void on_rest_tried(const std::vector<store::Result>& results, Time now);
  void claim_next(Time now);
  void on_claimed(const store::Result& result);
  void on_taken(const store::Result& result);
  void note_taken(const store::Result& result);
  void renew_taken();
  void on_renewed(const store::Result& result);
  void start_afresh(Time now);
  void retry_or_fail(const store::Result& result);
  void finish(const store::Result& result);
  void withdraw(Time now);
  // Leaves the line, and only those members in the hold that Redis may have something of.
  void stop_taking(Time now);
  // Frees whatever it has, and then gives the caller the answer.
  void give_up(Event::Body answer, Time now);

  Acquire acquire_;
  Claim claim_;  // to the first member that is not taken
  size_t taken_ = 0;
  Time waits_since_;  // for that member
  Waiting waiting_;
  Time renew_at_ = Time::max();  // the members taken so far
  Rest rest_ = Rest::kUntried;
  // What has happened while it awaited Redis.
  struct {
    bool woken = false;
    bool closed = false;
    std::optional<Parting> cancelled;
    bool cut = false;  // cancelled by the break of a stream whose client may come back
  } meanwhile_;
};

}  // namespace lockbroker::core
