#pragma once

#include <functional>
#include <string>

#include "server/base/timing.h"
#include "server/core/stream.h"
#include "server/core/token.h"
#include "server/store/locks.h"

namespace lockbroker::core {

// What is known of one hold. It passes from a Waiter to a Holder or a FixedLease to a Release.
struct Hold {
  store::Party party;
  bool owned = false;         // it was taken under the serial of the actor that has it
  uint16_t generation = 0;    // as in store::Op
  store::Serial lent_by = 0;  // the Lender that it is a loan of, if that is on this broker
  Members members;            // sorted by key
  std::string label;
  OwnerRef owner;
  Millis lease{0};
  Time granted;
  Duration waited{0};  // for the grant, if this broker gave it
  Time valid_until = Time::min();
  // The client's deadline is no later than this, so the lock must not be freed under it before.
  Time promised = Time::min();
  Time ends = Time::max();  // by max_hold_ms
  int64_t ends_at = 0;      // the same by Redis's clock; 0 for none
  // Until then, an acquire that got no answer may still reach Redis.
  Time doubt_until = Time::min();

  [[nodiscard]] static Hold from(Token token);

  // Fills in what a token does not say, if Redis's answer has it.
  void learn_party(const store::Result& result);

  [[nodiscard]] store::Op op(store::Verb verb, store::Serial serial, size_t member) const;
  // Until when a client may rely on a grant or a renewal that Redis has confirmed.
  [[nodiscard]] Time validity(const store::Result& result, const Timing& timing) const;
  // What the stream's client may be told now. It counts as promised from here on.
  [[nodiscard]] Validity promise(const Stream& stream, const Timing& timing);
  // How much longer than `deadline` the hold is kept for a client that may have stalled.
  [[nodiscard]] Millis grace(Time deadline, const Stream& stream, const Timing& timing) const;
  [[nodiscard]] bool is_closed(const store::Locks& locks, Time now) const;
  // For the log.
  [[nodiscard]] std::string describe() const;
};

using Reply = std::function<void(const store::Result&)>;

// Makes `count` callbacks out of one, which gets the worst result once all have been called; of
// successes, the one that ends first.
[[nodiscard]] Reply gather(size_t count, Reply done);

// Submits make_op(0) to make_op(count - 1), and gathers their results.
template <class MakeOp>
void submit_all(store::Locks& locks, size_t count, const MakeOp& make_op, Reply done) {
  if (count > 1) done = gather(count, std::move(done));
  for (size_t member = 0; member < count; ++member) {
    store::Op op = make_op(member);
    op.done = done;
    locks.submit(std::move(op));
  }
}

}  // namespace lockbroker::core
