#include "server/core/event.h"

#include <fmt/format.h>

namespace lockbroker::core {

std::string_view describe(Loss cause) {
  constexpr std::array<std::string_view, kLossNames.size()> kCauses{
      "Redis confirmed no renewal in time",
      "Redis no longer has it",
      "it was force-released",
      "it reached max_hold",
      "the broker is shutting down",
      "its client has stopped answering",
      "it was released by its token"};
  return kCauses[static_cast<size_t>(cause)];
}

Failed too_many(std::string_view things) {
  return {Refusal::kLimit,
          fmt::format("this broker has too many {0} (lockbroker.limits.{0})", things)};
}

Failed busy(const Key& key) { return {Refusal::kBusy, fmt::format("\"{}\" is busy", key.text())}; }

Failed failed(const store::Result& result) {
  using store::Outcome;
  switch (result.outcome) {
    case Outcome::kQueued:
    case Outcome::kBusy:
    case Outcome::kForeign:
      return {Refusal::kBusy, "the lock is busy"};
    case Outcome::kClosed:
      return {Refusal::kQuiet, result.detail, result.opens_in};
    case Outcome::kFull:
      return {Refusal::kLimit, result.detail};
    case Outcome::kImpossible:
      return {Refusal::kImpossible, result.detail};
    case Outcome::kGone:
      return {Refusal::kNotHeld, "the token holds nothing any more"};
    case Outcome::kDone:
      return {Refusal::kUnavailable, "Redis answered too late for the lease to be of use"};
    case Outcome::kMoved:
    case Outcome::kInterrupted:
    case Outcome::kUnavailable:
      break;
  }
  return {Refusal::kUnavailable, result.detail};
}

}  // namespace lockbroker::core
