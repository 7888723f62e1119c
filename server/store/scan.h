#pragma once

#include "server/store/deployment.h"

namespace lockbroker::store {

// One page of the hashes whose keys begin with `prefix`, going through the masters in turn.
void scan_hashes(Loop& loop, const Deployment& deployment, std::string_view prefix,
                 const ScanCursor& cursor, std::function<void(ScanPage, Time)> done);

}  // namespace lockbroker::store
