// The broker's answers as --json prints them.
#pragma once

#include "client/cli/phrases.h"
#include "client/cli/text.h"

namespace lockctl {

JsonObject to_json(const v1::LockState& lock);
JsonObject to_json(const v1::BrokerStatus& status);
JsonObject to_json(const v1::Grant& grant);
JsonObject to_json(const v1::Evicted& evicted);
JsonObject to_json(const v1::Deadlock& deadlock);
JsonObject to_json(const v1::PastHold& hold);
JsonObject to_json(const v1::Busiest& busiest);
JsonObject to_json(const v1::Fleet::Member& broker);

}  // namespace lockctl
