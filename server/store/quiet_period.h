#pragma once

#include "server/base/time.h"

namespace lockbroker::store {

// How long a master that may have lost holds grants nothing, if they may last `longest` more.
// It has a file to itself so that the fault tests can link a broker without one, and catch it.
[[nodiscard]] Millis quiet_period(Millis longest);

}  // namespace lockbroker::store
