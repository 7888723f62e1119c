// What a client can tell of locks: who has one now, and what became of its own.
#pragma once

#include <any>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lockbroker/error.h"

namespace lockbroker {

enum class Mode { kExclusive, kShared, kSemaphore };

// A process, and perhaps a thread of it. What its client did not say is empty, or zero.
struct Owner {
  std::string program;
  std::string host;
  int64_t pid = 0;
  std::string task;
};

// A holder or a waiter.
struct Party {
  std::string label;
  Owner owner;
  std::string broker;  // the id of the one that it came through
  Mode mode = Mode::kExclusive;
  int permits = 0;
  int64_t fence = 0;
  std::chrono::milliseconds age{0};  // how long it has held, or waited
  std::chrono::milliseconds expires_in{0};
  bool kept = false;    // it was released with a keep, and only keeps others out now
  bool lender = false;  // it is a broker, which lends the lock to its sticky callers
};

struct LockInfo {
  std::vector<Party> holders;
  std::vector<Party> waiters;  // in the order in which they will be served
  // How many there are in all. The lists are cut short on a very crowded lock.
  int64_t holder_count = 0;
  int64_t waiter_count = 0;
  int capacity = 0;     // of a semaphore
  std::string foreign;  // describes the key, if another lock client wrote it
};

// Each acquire gives kNotGranted, or else kGranted and then one of kReleased and kLost.
struct LockEvent {
  enum class Kind { kNotGranted, kGranted, kReleased, kLost };

  Kind kind = Kind::kGranted;
  std::string name;  // the first, if the hold has several
  Mode mode = Mode::kExclusive;
  int64_t fence = 0;
  std::chrono::nanoseconds waited{0};  // from the call to the grant or the refusal
  std::chrono::nanoseconds held{0};    // from the grant to the release or the loss
  std::optional<Error> cause;          // why it was not granted, or was lost
  std::any context;                    // that of the acquire's options
};

}  // namespace lockbroker
