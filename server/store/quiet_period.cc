#include "server/store/quiet_period.h"

#include <algorithm>

namespace lockbroker::store {

Millis quiet_period(Millis longest) { return std::max(longest, Millis(0)); }

}  // namespace lockbroker::store
