#pragma once

#include "server/insight/records.h"

namespace lockbroker::insight {

// A reader that waits for a lock that readers hold can only be queued behind a writer, which waits
// for those readers. A dead writer keeps its place for this long, so only a longer wait counts.
inline constexpr Millis kBehindWriter{3000};
inline constexpr size_t kMostCycles = 100;

// Cycles of callers that wait for each other, those of tasks first. No caller is in two of them.
// The same reports give the same cycles, and leaving callers or holds out adds no deadlock.
[[nodiscard]] std::vector<Cycle> find_cycles(std::span<const Report> reports);

}  // namespace lockbroker::insight
