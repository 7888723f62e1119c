// Parts of the broker's answers in words. The caller makes them printable.
#pragma once

#include <cstdint>
#include <string>

#include "lockbroker/v1/broker.pb.h"

namespace lockctl {

namespace v1 = lockbroker::v1;

std::string duration_phrase(int64_t milliseconds);
std::string mode_name(v1::LockMode mode);
std::string ending_name(v1::PastHold::Ending ending);
// "orders[4121]@pod-7 worker-3": the program, its process id, the host and the task.
// It is `unknown` if the client did not say.
std::string owner_phrase(const v1::Owner& owner, const std::string& unknown = "-");
// "nightly (report.sh[4121]@pod-7, on broker-1, for 12s)".
std::string party_phrase(const v1::Party& party);
// "free", or "held by nightly (on broker-1, for 12s), with 2 waiting".
std::string holders_phrase(const v1::LockState& lock);
// "granting", or "not granting: " and the cause.
std::string granting_phrase(const v1::BrokerStatus& status);
bool has_wildcards(const std::string& subject);
// What to try instead of a name or prefix that has wildcards. Empty for any other.
std::string pattern_hint(const std::string& subject);

// Null if there is none.
const v1::Party* oldest(const google::protobuf::RepeatedPtrField<v1::Party>& parties);
// Nobody holds or awaits it, not even another lock client.
bool is_unused(const v1::LockState& lock);

}  // namespace lockctl
