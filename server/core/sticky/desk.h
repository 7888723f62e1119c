#pragma once

#include <absl/container/btree_map.h>

#include <vector>

#include "server/core/grant.h"
#include "server/core/sticky/habits.h"

namespace lockbroker::core {

class Borrower;
class Lender;

// Serves this broker's sticky callers of one name, in arrival order. It takes the lock as a client
// would, with a Waiter on a stream of its own, and decides for how long to keep it.
class Desk final : public Actor, public Stream {
 public:
  Desk(Context& context, store::Serial serial, Key key, const Habit& habit);

  // The desk that should serve a sticky acquire, or null if it is better off as a plain one.
  [[nodiscard]] static Desk* open_for(Context& context, const Acquire& acquire, Time now);
  // Whether the hold's re-entry key has one of its names on this broker. Any loan among those is
  // settled, so that Redis can let the hold in.
  static bool prepare_reentry(const Context& context, const Hold& hold, Time now);

  void step(Time now) override;

  // The borrower may be served within the call.
  void join(Borrower& borrower, Time now);
  // Its wait is over. It is answered, now or when a try that is under way has been.
  void on_overdue(Borrower& borrower, Time now);
  void leave(const Borrower& borrower, Time now);
  // Its Waiter, which had this serial, has the lock.
  void on_taken(store::Serial serial, Hold&& hold, const store::Result& result);

  [[nodiscard]] bool is_next(const Borrower& borrower) const { return &head() == &borrower; }
  // Whether a live loan is in the way.
  [[nodiscard]] bool excludes(Mode mode) const;

 private:
  enum class Asking : uint8_t { kNo, kOnce, kUntilGranted };

  void on_event() override { wake_by(asked_at_); }
  [[nodiscard]] Borrower& head() const { return *borrowers_.begin()->second; }
  void serve(Time now);
  void ask(Time now);
  void stop_asking(Time now);
  void on_refused(const Failed& refusal, Time now);
  // When an idle lock is no longer worth keeping.
  [[nodiscard]] Time keep_until(Time now) const;

  Key key_;
  Habit habit_;
  bool idle_ = true;
  Asking asking_ = Asking::kNo;
  Mode asked_as_ = Mode::kExclusive;
  Time asked_at_;
  Lender* lender_ = nullptr;
  absl::btree_map<store::Serial, Borrower*> borrowers_;
  std::vector<store::Serial> overdue_;
};

}  // namespace lockbroker::core
