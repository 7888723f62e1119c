#include "server/store/failure.h"

#include <fmt/format.h>

namespace lockbroker::store {

Fault fault_of(std::string_view error) {
  if (error.starts_with("NOSCRIPT")) return Fault::kNoScript;
  if (error.starts_with("MOVED ")) return Fault::kMoved;
  if (error.starts_with("ASK ")) return Fault::kAsk;
  if (error.starts_with("TRYAGAIN")) return Fault::kTryAgain;
  if (error.find("FLUSHED") != std::string_view::npos) return Fault::kFlushed;
  return Fault::kOther;
}

Result failure(Outcome outcome, std::string detail) {
  return {.outcome = outcome, .now = Clock::now(), .detail = std::move(detail)};
}

Result failure_of(std::string_view error, Deployment& deployment, redis::Node& node) {
  const auto mentions = [&](std::string_view word) { return error.find(word) != error.npos; };
  Result result =
      failure(fault_of(error) == Fault::kOther ? Outcome::kUnavailable : Outcome::kInterrupted,
              fmt::format("Redis at {} answered: {}", node.address(), error));
  // A script that fails keeps what it has written.
  result.may_have_run = fault_of(error) == Fault::kOther;
  if (mentions("OOM ")) result.outcome = Outcome::kFull;
  if (mentions("NOPERM") || mentions("user executing the script")) {
    result.outcome = Outcome::kImpossible;
  }
  if (mentions("READONLY")) node.reconnect();
  if (mentions("READONLY") || mentions("CLUSTERDOWN") || mentions("MASTERDOWN")) {
    deployment.topology().refresh();
  }
  return result;
}

Result failure_of(const redis::Response& response) {
  Result result = failure(Outcome::kInterrupted, response.failure);
  result.may_have_run = response.sent;
  return result;
}

}  // namespace lockbroker::store
