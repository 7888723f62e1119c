#pragma once

#include <vector>

#include "server/store/cache.h"
#include "server/store/deployment.h"

// Invalidates many cache keys, a few at a time and each by a script call of its own.
namespace lockbroker::store {

// `dropped` counts the values, even after a failure. It may be called at once.
using Dropped = std::function<void(const CacheResult&)>;
using SubmitDrop = std::function<void(CacheOp)>;

void drop_keys(const SubmitDrop& submit, std::vector<std::string> keys, Dropped done);

// Finds the keys on these masters. It fails if one of them is replaced meanwhile.
void drop_prefix(const SubmitDrop& submit, const Deployment& deployment,
                 std::vector<std::shared_ptr<redis::Node>> masters, std::string prefix,
                 Dropped done);

}  // namespace lockbroker::store
