#pragma once

#include "server/core/actor.h"
#include "server/core/hold.h"

namespace lockbroker::core {

struct Acquire {
  Hold hold;                   // with no fences yet
  size_t primary = 0;          // the member that the request's `name` means
  bool lists_primary = false;  // `extra_names` has it too
  bool sticky = false;
  Millis max_hold{0};
  Time arrived;
  Time deadline;  // of the wait
};

// Tells the caller of a hold whose members are all taken, as `result` confirms. A Holder or a
// FixedLease, or for a Desk a Lender, then has the hold, and takes the place of the actor with
// `serial`.
void grant(Context& context, store::Serial serial, Caller caller, Acquire&& acquire,
           const store::Result& result);

}  // namespace lockbroker::core
