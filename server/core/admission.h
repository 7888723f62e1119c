#pragma once

#include "server/core/broker.h"

namespace lockbroker::core {

// Turns the command into a refusal if its stream's memory budget has no room for it. A kind of
// command counts as new work unless admission.cc lists it as upkeep.
void admit(Caller caller, Command& command);

}  // namespace lockbroker::core
