#pragma once

#include <sys/types.h>

#include <csignal>

#include "client/cli/arguments.h"
#include "client/cli/pipe.h"

namespace lockctl {

// The process that the user started, as its keeper sees it.
struct Caller {
  Descriptor signals;  // a byte for each signal that it gets; the end means that it has died
  int beacon = -1;     // the socket for the keeper's client, of which the caller keeps a copy
  pid_t group = 0;
  sigset_t signal_mask{};  // as it was at the start
};

// The keeper's whole life: takes the lock, runs the command, and releases the lock once nothing is
// left of the command. Returns lockctl's exit status. Requires one thread, with all signals
// blocked.
int keep_lock(const Arguments& arguments, const Caller& caller);

}  // namespace lockctl
