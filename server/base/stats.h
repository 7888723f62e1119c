#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "server/base/mode.h"
#include "server/base/time.h"

namespace lockbroker {

// Counts values in buckets whose upper bounds grow fourfold from `first_bound`.
struct Histogram {
  static constexpr size_t kBounds = 12;

  double first_bound = 1;
  std::array<uint64_t, kBounds + 1> counts{};  // not cumulative; the last has no bound
  double sum = 0;

  void add(double value) {
    size_t bucket = 0;
    for (double bound = first_bound; bucket < kBounds && value > bound; bound *= 4) ++bucket;
    ++counts[bucket];
    sum += value;
  }
  void add(Duration value) { add(std::chrono::duration<double>(value).count()); }
};

// Why a command failed. Each has its own gRPC status, but kQuiet shares UNAVAILABLE.
enum class Refusal : uint8_t {
  kBusy,
  kNotHeld,
  kImpossible,
  kMalformed,
  kLimit,
  kUnavailable,
  kQuiet,
  kLoadFailed,
};
inline constexpr std::array kRefusalNames{"busy",  "not_held",    "impossible", "malformed",
                                          "limit", "unavailable", "quiet",      "load_failed"};

// In the order of Lost.Reason in the API.
enum class Loss : uint8_t { kUnreachable, kGone, kForced, kMaxHold, kShutdown, kSilent, kReleased };
inline constexpr std::array kLossNames{"unreachable", "gone",   "forced",  "max_hold",
                                       "shutdown",    "silent", "released"};

// What has happened since the start. Plain numbers: use them only within a turn of the loop.
struct Stats {
  std::array<uint64_t, kModeNames.size()> grants{};
  std::array<uint64_t, kRefusalNames.size()> refusals{};
  std::array<uint64_t, kLossNames.size()> losses{};
  uint64_t renewals = 0;
  uint64_t resumes = 0;
  uint64_t loans = 0;
  uint64_t recalls = 0;
  uint64_t deadlocks = 0;
  uint64_t quiet_periods = 0;
  uint64_t unmirrored_holds = 0;
  uint64_t cache_hits = 0;
  uint64_t cache_loads = 0;
  uint64_t cache_stale_hits = 0;
  uint64_t cache_unstored = 0;
  uint64_t redis_errors = 0;
  Histogram wait_seconds{.first_bound = 0.00025};
  Histogram hold_seconds{.first_bound = 0.00025};
  Histogram redis_seconds{.first_bound = 0.00005};
  Histogram batch_size{.first_bound = 1};
};

// Whether locks can be granted now.
struct Readiness {
  bool granting = false;
  std::string detail;  // why not, in words
  Millis opens_in{0};  // what is left of a quiet period
};

// How things stand now.
struct Snapshot {
  Stats stats;
  Readiness readiness;
  std::string topology;
  int64_t streams = 0;
  int64_t holds = 0;
  int64_t waiters = 0;
  Duration oldest_hold{0};
  int64_t memory_used = 0;
  int64_t memory_budget = 0;
  uint64_t memory_refusals = 0;
  int64_t connections_open = 0;
  int64_t connections_busy = 0;
};

}  // namespace lockbroker
