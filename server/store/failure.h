#pragma once

#include <string>
#include <string_view>

#include "server/store/deployment.h"

namespace lockbroker::store {

// What an error reply means for the command that got it.
enum class Fault : uint8_t { kNoScript, kMoved, kAsk, kTryAgain, kLost, kOther };
[[nodiscard]] Fault fault_of(std::string_view error);
[[nodiscard]] constexpr bool is_redirection(Fault fault) {
  return fault == Fault::kMoved || fault == Fault::kAsk;
}
// Whether the ACL is what refused.
[[nodiscard]] bool is_denial(std::string_view error);
// Of a kLost: the lock script's word for the cause.
[[nodiscard]] std::string_view cause_of_loss(std::string_view error);

// The result of a command that is not sent again here. It may start a search for the master.
[[nodiscard]] Result failure_of(std::string_view error, Deployment& deployment, redis::Node& node);
[[nodiscard]] Result failure_of(const redis::Response& response);
[[nodiscard]] Result failure(Outcome outcome, std::string detail);

}  // namespace lockbroker::store
