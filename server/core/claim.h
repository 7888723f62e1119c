#pragma once

#include <variant>

#include "server/core/actor.h"

namespace lockbroker::core {

class Waiter;

// A waiter's claim to the one name that it is after: its places in Redis's queue and in this
// broker's line, and when to ask again. It sends nothing itself, and goes on from name to name.
class Claim {
 public:
  // When to ask again, unless it is woken first, or why not to.
  using Next = std::variant<Time, Failed>;

  Claim(Context& context, Waiter& waiter, Time arrived, Time deadline)
      : context_(context), waiter_(waiter), arrived_(arrived), deadline_(deadline) {}

  // Completes an acquire that takes the name only if it is free.
  void prepare_try(store::Op& op) const;
  // Completes an acquire that also queues, unless the wait is over.
  void prepare_wait(store::Op& op, Time now);

  // Its turn has come, so its next acquire must not wait behind a backlog.
  void note_turn() { has_turn_ = true; }

  // Takes in the answer to such an acquire. `in_doubt` says that an earlier one may yet run.
  void note(const store::Result& result, bool in_doubt);
  [[nodiscard]] Next after_refusal(const Key& key, const store::Result& result);
  [[nodiscard]] Next after_fault(const store::Result& result);

  // Numbers later acquires higher, so that an undo of the earlier ones spares them. False once the
  // numbers have run out.
  bool next_attempt();
  [[nodiscard]] uint16_t attempt() const { return attempt_; }

  void leave_line(const Key& key, Time now);
  [[nodiscard]] bool is_in_line() const { return in_line_; }
  // The name is taken, and the next has nothing in Redis yet.
  void move_on() { in_redis_ = false; }
  // Whether Redis may have a place or a grant for the name, which giving up must free.
  [[nodiscard]] bool may_be_in_redis() const { return in_redis_; }

 private:
  // A lock that a lender has may be idle, so even a try waits a little for it.
  [[nodiscard]] Time gives_up_at() const;
  // When a waiter that the line's re-checks do not cover should ask again.
  [[nodiscard]] Time next_poll(size_t ahead, Time now) const;

  Context& context_;
  Waiter& waiter_;
  Time arrived_;
  Time deadline_;
  uint32_t faults_ = 0;  // since the last refusal
  uint16_t attempt_ = 0;
  bool last_try_ = false;
  bool in_redis_ = false;
  bool in_line_ = false;
  bool lent_ = false;  // as in the last refusal
  bool has_turn_ = false;
};

}  // namespace lockbroker::core
