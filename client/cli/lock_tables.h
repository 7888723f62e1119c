// Locks as they are now, in printable tables.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "client/cli/phrases.h"

namespace lockctl {

std::string lock_table(const v1::LockState& lock);
std::string list_table(const std::vector<v1::LockState>& locks);
// The longest holds and the longest queues, in at most `lines` lines if there are at least 8.
std::string top_tables(const std::vector<v1::LockState>& locks, size_t lines, size_t columns);

}  // namespace lockctl
