#include "server/store/failure.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace lockbroker::store {
namespace {

constexpr std::string_view kLostError = "LOST ";

}  // namespace

Fault fault_of(std::string_view error) {
  if (error.starts_with("NOSCRIPT")) return Fault::kNoScript;
  if (error.starts_with("MOVED ")) return Fault::kMoved;
  if (error.starts_with("ASK ")) return Fault::kAsk;
  if (error.starts_with("TRYAGAIN")) return Fault::kTryAgain;
  if (error.starts_with(kLostError)) return Fault::kLost;
  return Fault::kOther;
}

bool is_denial(std::string_view error) {
  return std::ranges::any_of(std::array{"NOPERM", "user executing the script", "ACL failure"},
                             [&](const char* words) { return error.find(words) != error.npos; });
}

std::string_view cause_of_loss(std::string_view error) { return error.substr(kLostError.size()); }

Result failure(Outcome outcome, std::string detail) {
  return {.outcome = outcome, .now = Clock::now(), .detail = std::move(detail)};
}

Result failure_of(std::string_view error, Deployment& deployment, redis::Node& node) {
  const auto mentions = [&](std::string_view word) { return error.find(word) != error.npos; };
  Result result =
      failure(fault_of(error) == Fault::kOther ? Outcome::kUnavailable : Outcome::kInterrupted,
              fmt::format("Redis at {} answered: {}", node.address(), error));
  // A script that fails keeps what it has written.
  result.may_have_run = fault_of(error) == Fault::kOther || fault_of(error) == Fault::kLost;
  if (mentions("OOM ")) result.outcome = Outcome::kFull;
  if (is_denial(error)) result.outcome = Outcome::kImpossible;
  if (mentions("CROSSSLOT") && !deployment.is_cluster()) {
    result.outcome = Outcome::kImpossible;
    result.detail = fmt::format(
        "Redis at {} is a sharded database behind a proxy, which refuses a script on keys of "
        "several slots (CROSSSLOT); give the locks a database with one shard, or turn on its "
        "Cluster "
        "API and set spring.data.redis.cluster.nodes",
        node.address());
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
