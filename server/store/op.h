#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/base/key.h"
#include "server/base/mode.h"
#include "server/base/owner.h"
#include "server/base/time.h"
#include "server/store/outcome.h"

namespace lockbroker::store {

using Id = std::array<char, 12>;

[[nodiscard]] constexpr bool is_blank(const Id& id) {
  const auto [first, second, third] = std::bit_cast<std::array<uint32_t, 3>>(id);
  return (first | second | third) == 0;
}

// Names a hold or a load within one broker process, so that Redis can address notices to it.
using Serial = uint64_t;
using Fence = int64_t;

// Who asks, and for how much of the lock.
struct Party {
  Id id{};
  Id reentry{};  // all zeros for none
  Id lender{};   // of a loan that Redis may not have yet; else all zeros
  uint32_t permits = 0;
  uint32_t capacity = 0;
  Mode mode = Mode::kExclusive;
  bool watched = false;     // it lives on a stream, which is told if a token releases it
  bool repeatable = false;  // the id comes from a request_id, so other calls may share it
  bool lends = false;       // it is a broker's own, for its sticky callers

  [[nodiscard]] bool is_loan() const { return !is_blank(lender); }
  // Once it has ended, a re-entry may have its id and its fence, for as long as another hold keeps
  // that fence alive. No record of the end can tell the two apart.
  [[nodiscard]] bool may_recur() const { return repeatable && !is_blank(reentry); }
};

// A holder or a waiter, as Inspect shows it.
struct Listed {
  Id id{};  // as secret as a token
  std::string broker;
  std::string label;
  Mode mode = Mode::kExclusive;
  uint32_t permits = 0;
  Fence fence = 0;
  Millis age{0};
  Millis expires_in{0};
  bool kept = false;
  bool lends = false;
  std::string owner;  // its text, or empty
};

// A view lists at most so many holders, and so many waiters.
inline constexpr uint16_t kMostListed = 10'000;

struct LockView {
  std::vector<Listed> holders;  // by fence
  std::vector<Listed> waiters;  // in serving order
  int64_t holder_count = 0;
  int64_t waiter_count = 0;
  uint32_t capacity = 0;
  std::string foreign;
};

struct Result {
  Outcome outcome = Outcome::kDone;
  bool may_have_run = false;  // on a fault: the operation ran, or may yet run
  bool old_fence = false;     // the grant re-entered or repeated an earlier hold
  bool fence_lives = false;   // after a release: other holds may have its re-entry key and fence
  bool has_place = false;     // the refused acquire is in Redis's queue, and will be woken
  bool undecided = false;     // the refusal may have no holder behind it: ask again after retry_in
  bool lacks_task = false;    // Redis was told only the process of the acquire's owner
  bool lent = false;          // a lender holds the lock; to a loan, that its own lender does
  bool awaited = false;       // to a lender: someone waits for the lock
  Time now;
  Time sent;
  Millis lease{0};  // how long the hold lasts in Redis, or would have lasted, counted from `sent`
  Millis kept_for{0};  // from a release that finds the hold kept already: for how much longer
  Millis retry_in{0};  // if not zero, when a refused acquire should ask again
  Millis opens_in{0};  // what is left of the quiet period, on kClosed
  // After this, another master may be granting.
  Time trusted_until = Time::max();
  Fence fence = 0;
  Fence last_fence = 0;    // an exclusive lender may give out fences up to this
  int64_t granted_at = 0;  // by Redis's clock, in ms
  // For a waiter with a place: when its broker's life in that queue began, by Redis's clock. If
  // this changes, the broker's waiters may have lost their places. 0 if re-checks do not cover it.
  int64_t life = 0;
  Millis age{0};
  std::string cursor;  // see Op::cursor
  std::string detail;  // the cause of a failure, in words
  // From a release that keeps, a resume, and a renewal of a hold that another call took:
  // what it takes to restore it.
  std::shared_ptr<const std::pair<Party, std::string>> party_and_label;
  std::shared_ptr<const LockView> view;  // from kInspect and kEvict

  [[nodiscard]] Time expires() const { return sent + lease; }
};

// The letters are those of verbs.lua, upkeep.lua and listing.lua in scripts/.
enum class Verb : char {
  kAcquire = 'A',
  kRenew = 'N',
  kResume = 'M',   // moves the hold to this serial and generation, and renews it
  kRelease = 'R',  // ends the hold or the wait that has the id
  kUndo = 'U',     // the same, unless another call shares it or a later attempt took it
  kSetFence = 'F',
  kAskReentry = 'Q',  // kDone if the party's re-entry key has a hold
  kInspect = 'I',
  kEvict = 'E',
  // Keeps the places of all this broker's waiters for `lease`; the party is the first of them. The
  // cursor is a bookmark, the size of an Id. The result's has the next bookmark, and then the ids
  // and re-entry keys of holders, with which a waiter could enter out of turn.
  kRecheck = 'L',
  kTidy = 'T',  // goes on with the chores that an earlier batch had no time for
};

[[nodiscard]] constexpr bool renews(Verb verb) {
  return verb == Verb::kRenew || verb == Verb::kResume;
}
[[nodiscard]] constexpr bool lists(Verb verb) {
  return verb == Verb::kInspect || verb == Verb::kEvict;
}
[[nodiscard]] constexpr bool ends(Verb verb) {
  return verb == Verb::kRelease || verb == Verb::kUndo;
}

// One operation on one lock. Each may be repeated. A verb ignores the fields that are not for it.
struct Op {
  Verb verb = Verb::kInspect;
  bool waits = false;          // kAcquire: if it cannot enter it queues, and else leaves the queue
  bool has_place = false;      // kAcquire: it is queued already, so may run after later releases
  bool has_turn = false;       // kAcquire: the lock is reserved for it, so it overtakes a backlog
  bool only_reenters = false;  // kAcquire: an earlier waiter of this broker goes first
  bool silent = false;         // kUndo: it wakes nobody
  bool restorable = false;     // party, label and fence are those of a valid hold
  bool only_checks = false;  // it may restore the hold, for `lease` or `keep`, but extends nothing
  bool adopts = false;       // a restorable hold is put where it is missing, if there is room
  bool owned = false;        // this serial took or resumed the hold, with this lease
  bool repeats = false;      // kRelease: it ended the hold before, and must spare any later one
  bool background = false;   // it must not delay locking
  bool names_task = false;   // kRenew: Redis may know only the process of `owner` so far
  uint8_t redirects = 0;
  // How often the client has moved this command to a new stream. It wraps around. The latest takes
  // the hold, or the place in the queue; an `owned` operation with an earlier one gets kMoved.
  uint16_t generation = 0;
  uint16_t attempt = 0;  // counts one serial's acquires, so that an undo spares later ones
  uint16_t most_waiters = kMostListed;  // kInspect: how many to list
  Serial serial = 0;
  Party party;
  Millis lease{0};
  Millis keep{0};       // kRelease: others stay out for this long
  int64_t ends_at = 0;  // by Redis's clock: no lease reaches past it; 0 for none
  Fence fence = 0;      // 0 matches any
  Key key;
  std::string label;
  OwnerRef owner;
  // kInspect, kEvict: that of the page before; the last page has none. Only Pager deals in pages.
  std::string cursor;
  std::function<void(const Result&)> done;
};

// What Redis tells the broker about one of its serials. The letters are those of the scripts.
enum class Notice : char {
  kWake = 'W',
  kReleased = 'R',
  kEvicted = 'E',
  kMoved = 'M',     // a later stream has taken over
  kRecalled = 'C',  // someone wants a lender's lock
  kStored = 'S',
  kUnstored = 'U',
};

}  // namespace lockbroker::store
