#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/base/key.h"
#include "server/base/stats.h"
#include "server/base/time.h"

namespace lockbroker::store {

using Id = std::array<char, 12>;
// Names a hold or a load within one broker process, so that Redis can address notices to it.
using Serial = uint64_t;
using Fence = int64_t;

// Who asks, and for how much of the lock.
struct Party {
  Id id{};
  Id reentry{};  // all zeros for none
  uint32_t permits = 0;
  uint32_t capacity = 0;
  Mode mode = Mode::kExclusive;
  bool watched = false;     // it lives on a stream, which is told if a token releases it
  bool repeatable = false;  // the id comes from a request_id, so other calls may share it
};

// A holder or a waiter, as Inspect shows it.
struct Listed {
  std::string broker;
  std::string label;
  Mode mode = Mode::kExclusive;
  uint32_t permits = 0;
  Fence fence = 0;
  Millis age{0};
  Millis expires_in{0};
  bool kept = false;
};

struct LockView {
  std::vector<Listed> holders;  // by fence
  std::vector<Listed> waiters;  // in serving order
  int64_t holder_count = 0;
  int64_t waiter_count = 0;
  uint32_t capacity = 0;
  std::string foreign;
};

// From the best to the worst: of an operation on several locks, the worst counts.
enum class Outcome : uint8_t {
  kDone,
  kQueued,       // an acquire has a place in the queue
  kBusy,         // an acquire has none
  kForeign,      // the key is not a broker's; there is no queue
  kClosed,       // in a quiet period; an acquire that waits has a place
  kInterrupted,  // a passing fault, worth trying again at once
  kUnavailable,
  kFull,
  kImpossible,
  kGone,  // no such hold
};

struct Result {
  Outcome outcome = Outcome::kDone;
  bool may_have_run = false;  // on kInterrupted and kUnavailable: it ran, or may yet run
  bool old_fence = false;     // the grant re-entered or repeated an earlier hold
  Time now;
  // For a hold: its lease lasts `left` from `sent`. For a waiter: if not zero, when to ask again.
  // On kClosed: what is left of the quiet period.
  Time sent;
  Millis left{0};
  // After this, another master may be granting.
  Time trusted_until = Time::max();
  Fence fence = 0;
  int64_t granted_at = 0;  // by Redis's clock, in ms
  Millis age{0};
  std::string detail;  // the cause of a failure, in words
  // From a release that keeps, and a renewal of a hold that another call took:
  // what it takes to restore it.
  std::shared_ptr<const std::pair<Party, std::string>> party_and_label;
  std::shared_ptr<const LockView> view;  // from kInspect and kEvict
};

// The letters are those of scripts/verbs.lua.
enum class Verb : char {
  kAcquire = 'A',
  kRenew = 'N',
  kRelease = 'R',  // ends the hold or the wait that has the id
  kUndo = 'U',     // the same, unless another call shares it or a later attempt took it
  kSetFence = 'F',
  kInspect = 'I',
  kEvict = 'E',
};

// One operation on one lock. Each may be repeated.
struct Op {
  Verb verb = Verb::kInspect;
  bool waits = false;        // an acquire that cannot enter queues; otherwise it leaves the queue
  bool queued = false;       // an acquire has its place already, so it may run after later releases
  bool yields = false;       // an acquire only re-enters; an undo wakes nobody
  bool restorable = false;   // party, label and fence are those of a valid hold
  bool only_checks = false;  // a renewal extends nothing, and its lease is only for restoring
  bool owned = false;        // this serial took the hold, with this lease
  bool background = false;   // part of a scan, which must not delay locking
  uint8_t redirects = 0;
  uint32_t attempt = 0;
  Serial serial = 0;
  Party party;
  Millis lease{0};      // for a release, keep_ms
  int64_t ends_at = 0;  // by Redis's clock: no lease reaches past it; 0 for none
  Fence fence = 0;      // 0 matches any
  Key key;
  std::string label;
  std::function<void(const Result&)> done;
};

// What Redis tells the broker about one of its serials. The letters are those of the scripts.
enum class Notice : char {
  kWake = 'W',
  kReleased = 'R',
  kEvicted = 'E',
  kStored = 'S',
  kUnstored = 'U',
};

}  // namespace lockbroker::store
