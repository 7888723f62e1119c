// Brokers, and what they have seen, in printable tables.
#pragma once

#include <cstddef>
#include <string>

#include "client/cli/phrases.h"

namespace lockctl {

std::string status_table(const std::string& address, const v1::BrokerStatus& status);
std::string fleet_table(const v1::Fleet& fleet);
std::string deadlock_tables(const v1::Deadlocks& deadlocks);
std::string history_table(const v1::History& history);
// Both rankings side by side, with at most `names` in each.
std::string busiest_table(const v1::Busiest& busiest, size_t names, size_t columns);

}  // namespace lockctl
