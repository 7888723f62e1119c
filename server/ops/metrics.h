#pragma once

#include <string>

#include "server/base/stats.h"

namespace lockbroker::ops {

// The snapshot in Prometheus's text format. The set of series is fixed, whatever locks are in use.
[[nodiscard]] std::string render_metrics(const Snapshot& snapshot);

}  // namespace lockbroker::ops
