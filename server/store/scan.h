#pragma once

#include "server/store/deployment.h"

namespace lockbroker::store {

// The SCAN pattern for what begins with this text.
[[nodiscard]] std::string starts_with_pattern(std::string_view prefix);

// One page of the hashes whose keys begin with `prefix`, going through the masters in turn.
void scan_hashes(Loop& loop, const Deployment& deployment, std::string_view prefix,
                 const ScanCursor& cursor, std::function<void(ScanPage, Time)> done);

}  // namespace lockbroker::store
