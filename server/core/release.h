#pragma once

#include <memory>

#include "server/core/actor.h"
#include "server/core/hold.h"

namespace lockbroker::core {

// Frees a hold, or what a waiter has left in Redis. It goes on after its caller has gone.
class Release final : public Task {
 public:
  struct Terms {
    // A client asked for it, so it ends the hold even if a repeated request_id shares that.
    bool asked = false;
    Millis keep{0};
    std::unique_ptr<Event::Body> answer;  // in place of Released
    Time not_before = Time::min();
    // The caller has had its last event. It can still let go, which frees the hold at once.
    bool lost = false;
    // The client has sent this release before, while the hold was valid, so that may have ended it.
    bool repeated = false;
    // The hold's stream was cut, and only this release shows that no other has taken it over.
    bool may_be_resumed = false;

    [[nodiscard]] static Terms asked_for(const Parting& parting, bool repeated = false);
  };

  Release(Context& context, store::Serial serial, Caller caller, Hold&& hold, Terms terms);
  ~Release() override;

  void step(Time now) override;
  void on_notice(store::Notice notice, Time now) override;
  void release(const Parting& parting, Time now) override;
  void orphan(Ending ending, Time now) override;
  void shut_down(Time now) override;
  [[nodiscard]] bool is_over() const override { return terms_.lost; }

 private:
  [[nodiscard]] bool has_started() const { return started_ != Time::max(); }
  [[nodiscard]] store::Op op(size_t member, Time now) const;
  // Tells the lender, if the hold is a loan. True if Redis need not hear of it.
  [[nodiscard]] bool return_to_lender(Time now);
  void nudge_waiters(const Key& key, Time now);
  void on_result(const store::Result& result);
  void on_failure(const store::Result& result);

  Hold hold_;
  Terms terms_;
  Time started_ = Time::max();
  Time sent_;
  bool retried_ = false;
};

}  // namespace lockbroker::core
