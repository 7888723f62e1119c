#include "tests/unit/store/model.h"

#include <algorithm>

namespace lockbroker::store::model {
namespace {

// Readers go with readers, and permits with permits up to the smallest capacity stated.
bool fits(const Claim& claim, const std::vector<Claim>& inside) {
  uint32_t permits = claim.permits;
  uint32_t capacity = claim.capacity;
  for (const Claim& other : inside) {
    if (other.mode != claim.mode || claim.mode == Mode::kExclusive) return false;
    permits += other.permits;
    capacity = std::min(capacity, other.capacity);
  }
  return permits <= capacity;
}

}  // namespace

void Lock::advance_to(int64_t now) {
  now_ = now;
  std::erase_if(holds_, [&](const Hold& hold) { return hold.expires <= now; });
}

const Hold* Lock::hold_of(int id) const {
  const auto found = std::ranges::find(holds_, id, [](const Hold& hold) { return hold.claim.id; });
  return found == holds_.end() ? nullptr : &*found;
}

Hold* Lock::find_hold(int id, Fence fence) {
  const auto found = std::ranges::find_if(holds_, [&](const Hold& hold) {
    return hold.claim.id == id && (fence == 0 || hold.fence == fence);
  });
  return found == holds_.end() ? nullptr : &*found;
}

std::vector<Hold> Lock::group_of(const Claim& claim) const {
  std::vector<Hold> group;
  for (const Hold& hold : holds_) {
    if (claim.reentry != 0 && hold.claim.reentry == claim.reentry && !hold.kept) {
      group.push_back(hold);
    }
  }
  return group;
}

bool Lock::may_reenter(const Claim& claim) const {
  return std::ranges::any_of(group_of(claim), [&](const Hold& hold) {
    return claim.mode == Mode::kShared || hold.claim.mode == Mode::kExclusive;
  });
}

size_t Lock::admissible() const {
  std::vector<Claim> inside;
  inside.reserve(holds_.size());
  for (const Hold& hold : holds_) inside.push_back(hold.claim);
  size_t count = 0;
  while (count < waiters_.size() && fits(waiters_[count], inside)) {
    inside.push_back(waiters_[count++]);
  }
  return count;
}

void Lock::leave_queue(int id) {
  std::erase_if(waiters_, [&](const Claim& waiter) { return waiter.id == id; });
}

Verdict Lock::acquire_again(Hold& hold, const Claim& claim, bool waits, int64_t lease) {
  if (hold.kept) return waits ? Verdict::kQueued : Verdict::kBusy;
  if (hold.claim.call == claim.call) {
    hold.expires = std::max(hold.expires, now_ + lease);
  } else {
    hold.repeated = true;
  }
  return Verdict::kRepeated;
}

Verdict Lock::acquire(const Claim& claim, bool waits, int64_t lease, Fence fence) {
  if (Hold* hold = find_hold(claim.id, 0)) return acquire_again(*hold, claim, waits, lease);

  const auto place =
      static_cast<size_t>(std::ranges::find(waiters_, claim.id, &Claim::id) - waiters_.begin());
  const bool full = place == waiters_.size() && waiters_.size() - admissible() >= queue_limit_;
  if (place == waiters_.size()) waiters_.push_back(claim);
  waiters_[place].call = claim.call;

  Verdict verdict = Verdict::kQueued;
  if (const std::vector<Hold> group = group_of(claim); !group.empty()) {
    verdict = may_reenter(claim) ? Verdict::kReentered : Verdict::kUpgrade;
    fence = group.front().fence;
  } else if (place < admissible()) {
    verdict = Verdict::kGranted;
  } else if (!waits) {
    verdict = Verdict::kBusy;
  } else if (full) {
    verdict = Verdict::kFull;
  }

  if (verdict != Verdict::kQueued) leave_queue(claim.id);
  if (verdict == Verdict::kGranted || verdict == Verdict::kReentered) {
    holds_.push_back({claim, fence, now_ + lease});
  }
  return verdict;
}

bool Lock::renew(int id, Fence fence, int64_t until) {
  Hold* hold = find_hold(id, fence);
  if (hold == nullptr || hold->kept) return false;
  hold->expires = std::max(hold->expires, until);
  return true;
}

bool Lock::release(int id, Fence fence, int64_t keep) {
  if (fence == 0) leave_queue(id);
  Hold* hold = find_hold(id, fence);
  if (hold == nullptr || hold->kept) return false;
  hold->kept = true;
  hold->expires = now_ + keep;
  advance_to(now_);
  return true;
}

void Lock::cancel(int id, Serial call) {
  const auto asked = [&](const Claim& claim) { return claim.id == id && claim.call == call; };
  std::erase_if(waiters_, asked);
  std::erase_if(
      holds_, [&](const Hold& hold) { return asked(hold.claim) && !hold.kept && !hold.repeated; });
}

std::vector<Hold> Lock::evict(Fence fence) {
  const auto evicted = std::ranges::stable_partition(
      holds_, [&](const Hold& hold) { return fence != 0 && hold.fence != fence; });
  std::vector<Hold> result(evicted.begin(), evicted.end());
  holds_.erase(evicted.begin(), evicted.end());
  return result;
}

}  // namespace lockbroker::store::model
