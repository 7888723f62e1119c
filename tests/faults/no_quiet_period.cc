// Takes the place of server/store/quiet_period.cc in a broker that the fault checker must catch.
#include "server/store/quiet_period.h"

namespace lockbroker::store {

Millis quiet_period(Millis /*longest*/) { return Millis(0); }

}  // namespace lockbroker::store
