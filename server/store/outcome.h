#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace lockbroker::store {

enum class Outcome : uint8_t {
  kDone,
  kQueued,       // an acquire has a place in the queue
  kBusy,         // an acquire has none
  kForeign,      // the key is not a broker's; there is no queue
  kClosed,       // in a quiet period
  kInterrupted,  // a passing fault, worth trying again at once
  kUnavailable,
  kFull,
  kImpossible,
  kGone,   // no such hold
  kMoved,  // a later stream has the hold, or the place in the queue; nothing was changed
};

// Redis has answered that an acquire cannot enter yet.
[[nodiscard]] constexpr bool is_refusal(Outcome outcome) {
  using enum Outcome;
  return outcome == kQueued || outcome == kBusy || outcome == kForeign || outcome == kClosed;
}

// Redis gave no usable answer, and may give one later.
[[nodiscard]] constexpr bool is_fault(Outcome outcome) {
  return outcome == Outcome::kInterrupted || outcome == Outcome::kUnavailable;
}

// Of an operation on several locks, the worst outcome counts.
[[nodiscard]] constexpr bool is_worse(Outcome one, Outcome other) {
  using enum Outcome;
  constexpr std::array kBestFirst{kDone,       kQueued,      kBusy,        kForeign,
                                  kClosed,     kInterrupted, kUnavailable, kFull,
                                  kImpossible, kGone,        kMoved};
  return std::ranges::find(kBestFirst, one) > std::ranges::find(kBestFirst, other);
}

}  // namespace lockbroker::store
