// The broker's answers as text and as JSON. Tables are printable; phrases are left to the caller.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "client/cli/text.h"
#include "lockbroker/v1/broker.pb.h"

namespace lockctl {

namespace v1 = lockbroker::v1;

// "free", or "held by nightly (on broker-1, for 12s), with 2 waiting".
std::string holders_phrase(const v1::LockState& lock);
std::string party_phrase(const v1::Party& party);
// "granting", or "not granting: " and the cause.
std::string granting_phrase(const v1::BrokerStatus& status);
// What to try instead of a name or prefix that has wildcards. Empty for any other.
std::string pattern_hint(const std::string& subject);

// Nobody holds or awaits it, not even another lock client.
bool is_unused(const v1::LockState& lock);

std::string lock_table(const v1::LockState& lock);
std::string list_table(const std::vector<v1::LockState>& locks);
std::string status_table(const std::string& address, const v1::BrokerStatus& status);
// The longest holds and the longest queues, in at most `lines` lines if there are at least 8.
std::string top_tables(const std::vector<v1::LockState>& locks, size_t lines, size_t columns);

JsonObject to_json(const v1::LockState& lock);
JsonObject to_json(const v1::BrokerStatus& status);
JsonObject to_json(const v1::Grant& grant);
JsonObject to_json(const v1::Evicted& evicted);

}  // namespace lockctl
