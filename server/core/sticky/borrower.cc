#include "server/core/sticky/borrower.h"

#include <algorithm>

#include "server/core/context.h"
#include "server/core/sticky/desk.h"
#include "server/core/sticky/lender.h"
#include "server/core/waiter.h"

namespace lockbroker::core {
namespace {

// After this long, what a borrower waits for may be a hold that its own re-entry key has in Redis.
constexpr Millis kSuspiciousWait{60};

}  // namespace

void start_acquire(Context& context, store::Serial serial, Caller caller, Acquire&& acquire,
                   Time now) {
  const bool reenters = (acquire.sticky || !context.desks.empty()) &&
                        Desk::prepare_reentry(context, acquire.hold, now);
  Desk* desk = acquire.sticky && !reenters ? Desk::open_for(context, acquire, now) : nullptr;
  desk == nullptr ? context.start<Waiter>(serial, now, caller, std::move(acquire))
                  : context.start<Borrower>(serial, now, caller, std::move(acquire), *desk);
}

Borrower::Borrower(Context& context, store::Serial serial, Caller caller, Acquire&& acquire,
                   Desk& desk)
    : Task(context, serial, caller),
      acquire_(std::move(acquire)),
      desk_(desk),
      waiting_(context.observer, *this),
      ask_at_(may_reenter() ? acquire_.arrived + kSuspiciousWait : Time::max()) {
  ++context_.acquires;
  ++context_.borrowers;
}

Borrower::~Borrower() {
  --context_.acquires;
  --context_.borrowers;
}

void Borrower::step(Time now) {
  if (!std::exchange(has_joined_, true)) {
    if (now >= acquire_.deadline && desk_.excludes(mode())) return refuse_as_busy(now);
    desk_.join(*this, now);
    if (stream() == nullptr) return;  // it has been served
  }
  if (now >= acquire_.deadline) return desk_.on_overdue(*this, now);
  if (now >= ask_at_) {
    // As in Redis's queue, a hold that its key gets later lets it in only once it is next.
    if (!has_asked_ || desk_.is_next(*this)) ask_if_it_reenters();
    ask_at_ = next_multiple(now, context_.timing.check_period());
  }
  wake_at(std::min(acquire_.deadline, ask_at_));
}

void Borrower::release(const Parting& parting, Time now) {
  parting.refusal ? refuse(*parting.refusal, now) : refuse(Released{}, now);
  desk_.leave(*this, now);
}

void Borrower::orphan(Ending /*ending*/, Time now) {
  leave_stream();
  release({}, now);
}

void Borrower::borrow(Lender& lender, Time now) {
  lender.lend(serial(), pass_caller(), std::move(acquire_), now);
}

void Borrower::go_plain(Time now) {
  context_.start<Waiter>(serial(), now, pass_caller(), std::move(acquire_));
}

void Borrower::refuse(Event::Body refusal, Time now) {
  context_.observer.note_giving_up(*this, refusal, now);
  answer(std::move(refusal));
  end();
}

void Borrower::refuse_as_busy(Time now) { refuse(busy(acquire_.hold.members[0].key), now); }

void Borrower::ask_if_it_reenters() {
  if (awaits_redis()) return;
  store::Op op = acquire_.hold.op(store::Verb::kAskReentry, serial(), 0);
  op.done = reply_to([this](const store::Result& result) {
    has_asked_ = has_asked_ || !is_fault(result.outcome);
    if (result.outcome != store::Outcome::kDone) return;
    desk_.leave(*this, result.now);
    go_plain(result.now);
  });
  context_.locks.submit(std::move(op));
}

}  // namespace lockbroker::core
