#pragma once

#include <map>

#include "server/core/grant.h"

namespace lockbroker::core {

// A hold that the broker has taken for itself, and the loans that it has made of it.
//
// A loan is an ordinary Holder that Redis knows nothing of. It ends in one of two ways. Either its
// client releases it soon, and it is taken back with no trip. Or it is settled: written to Redis as
// a hold of its own, beside the lender's. The lender's hold is released only when every loan has
// ended, and an exclusive one is never lent again once a loan has begun to settle. So whoever finds
// the lender in Redis may settle a loan by its token, even after this broker has died.
class Lender final : public Actor {
 public:
  // `result` confirms the hold. Once recalled, it is lent only until `turn_ends`. `owner` is
  // stepped after every change, and must outlive it.
  Lender(Context& context, store::Serial serial, Actor& owner, Hold&& hold,
         const store::Result& result, Time turn_ends);
  ~Lender() override;

  // The lender of a loan, while it has its hold.
  [[nodiscard]] static Lender* of(const Context& context, const Hold& loan);

  void step(Time now) override;
  void on_notice(store::Notice notice, Time now) override;
  void on_closed(Time now) override;

  // Whether it can lend now. If not, it sets about whatever is in the way.
  [[nodiscard]] bool prepare_loan(Mode mode, Time now);
  // Grants the acquire, in place of the actor with `serial`.
  void lend(store::Serial serial, Caller caller, Acquire&& acquire, Time now);
  // The loan's client has finished with it. False if Redis may have it, and so must be told.
  [[nodiscard]] bool take_back(store::Serial loan, Time now);
  // Does nothing if the loan has ended, or has begun to settle.
  void settle(store::Serial loan, Time now);
  // Releases the hold, which must have no loans, and ends.
  void give_back(Time now);

  [[nodiscard]] bool has_loans() const { return !loans_.empty() || !settling_.empty(); }
  [[nodiscard]] bool excludes(Mode mode) const {
    return has_loans() && (mode == Mode::kExclusive || lent_as_ == Mode::kExclusive);
  }
  [[nodiscard]] bool is_recalled() const { return recalled_; }
  // It will lend no more.
  [[nodiscard]] bool is_retired() const { return retired_at_ != Time::max(); }
  [[nodiscard]] Duration trip() const { return trip_; }

 private:
  struct Loan {
    Hold hold;
    Time due;  // to be settled, or to be sent again
  };
  using Loans = std::map<store::Serial, Loan>;

  [[nodiscard]] bool is_exclusive() const { return hold_.party.mode == Mode::kExclusive; }
  [[nodiscard]] bool needs_fence(Mode mode) const;
  void note_confirmed(const store::Result& result);
  void renew();
  void on_renewed(const store::Result& result);
  void recall();
  void retire(Time now);
  void settle_all(Time now);
  void send(store::Serial serial, Loan& loan, Time now);
  void on_settled(store::Serial serial, const store::Result& result);

  Actor& owner_;
  Hold hold_;
  store::Result confirmed_;  // the latest that confirms the hold
  Duration trip_;
  Time renew_at_;
  Time lends_until_;
  Time turn_ends_;
  Time retired_at_ = Time::max();
  Time retry_at_ = Time::max();
  store::Fence fence_;  // of the latest loan
  store::Fence last_fence_ = 0;
  store::Fence refill_at_ = 0;
  std::optional<Mode> lent_as_;  // of the latest loan, and so of all that are live
  bool recalled_ = false;
  bool renewing_ = false;
  Loans loans_;  // in the order of their grants
  Loans settling_;
};

}  // namespace lockbroker::core
