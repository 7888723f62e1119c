#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/store/op.h"

namespace lockbroker::store::model {

// Someone who may hold or wait for the lock.
struct Claim {
  int id = 0;
  Mode mode = Mode::kExclusive;
  int reentry = 0;  // 0 for none
  uint32_t permits = 0;
  uint32_t capacity = 0;
  std::string label;
  Serial call = 0;  // the call that asked
};

struct Hold {
  Claim claim;
  Fence fence = 0;
  int64_t expires = 0;
  bool kept = false;
  bool repeated = false;  // a second call was given this hold
};

enum class Verdict { kGranted, kReentered, kRepeated, kQueued, kBusy, kUpgrade, kFull };

// What one lock promises, with no thought for speed: holds, and waiters in arrival order.
// It knows nothing of reservations, nor of how Redis stores anything. Times are in ms.
class Lock {
 public:
  explicit Lock(size_t queue_limit) : queue_limit_(queue_limit) {}

  void advance_to(int64_t now);

  // A new grant takes `fence`; re-entries and repeats keep theirs.
  Verdict acquire(const Claim& claim, bool waits, int64_t lease, Fence fence);

  // A `fence` of 0 matches any. These say whether there was such a hold.
  bool renew(int id, Fence fence, int64_t until);
  bool release(int id, Fence fence, int64_t keep);

  // Takes back what `call` asked for, unless another call relies on it.
  void cancel(int id, Serial call);
  std::vector<Hold> evict(Fence fence);

  [[nodiscard]] const Hold* hold_of(int id) const;
  [[nodiscard]] const std::vector<Hold>& holds() const { return holds_; }
  [[nodiscard]] const std::vector<Claim>& waiters() const { return waiters_; }

  // How many waiters, from the first, there is room for.
  [[nodiscard]] size_t admissible() const;
  [[nodiscard]] bool may_reenter(const Claim& claim) const;

 private:
  [[nodiscard]] std::vector<Hold> group_of(const Claim& claim) const;
  Hold* find_hold(int id, Fence fence);
  void leave_queue(int id);
  Verdict acquire_again(Hold& hold, const Claim& claim, bool waits, int64_t lease);

  size_t queue_limit_;
  int64_t now_ = 0;
  std::vector<Hold> holds_;
  std::vector<Claim> waiters_;
};

}  // namespace lockbroker::store::model
