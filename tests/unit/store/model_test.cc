// Drives seeded histories through the lock script and through model::Lock, and compares them.

#include "tests/unit/store/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <catch2/catch.hpp>
#include <deque>
#include <map>
#include <random>
#include <ranges>
#include <set>

#include "server/store/ids.h"
#include "tests/unit/store/model_seeds.h"

namespace lockbroker::store::model {
namespace {

// The clock moves in ticks and no lease is a whole number of them, so the test never asks what
// holds in the very millisecond of an expiry.
constexpr int64_t kTick = 7;
constexpr int64_t kRecheck = 142 * kTick;  // waiters ask again within a second
constexpr std::array<int64_t, 4> kLeases{100, 1000, 2500, 20'000};
constexpr int kDeadWaiterRechecks = 6;  // a dead waiter delays others by no more than this
constexpr int kBatches = 60;
constexpr size_t kBrokers = 3;
constexpr std::array kVerdicts{"granted", "re-entered", "repeated", "queued",
                               "busy",    "upgrade",    "full"};
constexpr std::array kOutcomes{Outcome::kDone,   Outcome::kDone, Outcome::kDone,
                               Outcome::kQueued, Outcome::kBusy, Outcome::kImpossible,
                               Outcome::kFull};

struct Tracked {
  std::string key;
  Lock model;
  Fence highest_fence = 0;
  std::vector<size_t> callers;  // who ever asked for it
};

struct Caller {
  Claim claim;
  Tracked* lock;
  size_t broker;
  int64_t lease;
  bool repeatable;
  Fence fence = 0;  // of its last grant
};

class History {
 public:
  History(ClockedRedis& redis, unsigned seed, Tally& tally)
      : redis_(redis), seed_(seed), random_(seed), tally_(tally) {
    queue_limit_ = one_in(4) ? 3 : 1000;
    for (const char* key : {"a", "b {x}", "c*"}) locks_.push_back({key, Lock(queue_limit_)});
    for (size_t i = 0; i < kBrokers; ++i) layouts_.emplace_back(0, "broker");
    // Each history has its own mix, so that some are all readers and some all permits.
    for (int i = 0; i < 3; ++i) modes_.push_back(static_cast<Mode>(below(3)));
    crowd_ = 1 + below(4);
    rechecks_by_line_ = one_in(2);
    pass(0);
  }

  void run() {
    for (int i = 0; i < kBatches; ++i) {
      const size_t broker = below(kBrokers);
      for (size_t ops = 1 + below(one_in(2) ? 2 : 12); ops > 0; --ops) add_random_op(broker);
      flush(broker);
      if (one_in(4))
        pass_and_recheck(kTick * static_cast<int64_t>(1 + below(one_in(3) ? 142 : 20)));
      if (one_in(40)) kill_waiters();
    }
    finish();
  }

 private:
  size_t below(size_t bound) { return random_() % bound; }
  bool one_in(size_t times) { return below(times) == 0; }
  int64_t any_lease() { return kLeases[below(kLeases.size())]; }

  void expect(bool holds, const Tracked& lock, std::string_view what) {
    if (holds) return;
    FAIL("seed " << seed_ << ", lock " << lock.key << ": " << what << ", after\n"
                 << log_[lock.key]);
  }

  void note(const Tracked& lock, const std::string& event, const std::string& detail) {
    ++tally_[event];
    log_[lock.key] += fmt::format("{} {} {}\n", redis_.now() % 1'000'000, event, detail);
  }

  size_t new_caller(Tracked& lock, size_t broker) {
    const int id = static_cast<int>(callers_.size());
    Claim claim{.id = id, .mode = modes_[below(modes_.size())], .call = callers_.size()};
    if (claim.mode == Mode::kSemaphore) {
      claim.capacity = one_in(3) ? 2 + below(12) : 8;
      claim.permits = 1 + below(one_in(4) ? claim.capacity : 2);
    } else if (one_in(2)) {
      claim.reentry = 1 + static_cast<int>(below(2));
    }
    if (one_in(2)) claim.label = fmt::format("caller {}", id);
    return add_caller({claim, &lock, broker, any_lease(), one_in(5)});
  }

  // Another call with the same request_id.
  size_t repeat(Caller caller, size_t broker) {
    caller.claim.call = callers_.size();
    caller.broker = broker;
    return add_caller(caller);
  }

  size_t add_caller(const Caller& caller) {
    caller.lock->callers.push_back(callers_.size());
    callers_.push_back(caller);
    return callers_.size() - 1;
  }

  // Mostly one that holds or waits; sometimes one that is done, whose operations come late.
  Caller& some_caller(const Tracked& lock) {
    const auto& holds = lock.model.holds();
    const auto& waiters = lock.model.waiters();
    if (!holds.empty() && one_in(2)) return callers_[holds[below(holds.size())].claim.call];
    if (!waiters.empty() && !one_in(4)) return callers_[waiters[below(waiters.size())].call];
    return callers_[lock.callers[below(lock.callers.size())]];
  }

  void add_random_op(size_t broker) {
    Tracked& lock = locks_[below(locks_.size())];
    if (lock.callers.empty() || below(10) < crowd_) {
      return acquire(callers_[new_caller(lock, broker)], !one_in(4));
    }
    Caller& caller = some_caller(lock);
    const size_t choice = below(20);
    if (choice == 0) return evict(lock, one_in(3) ? 0 : caller.fence);
    if (choice == 1) return inspect(lock);
    if (caller.broker != broker) {
      if (caller.repeatable && choice < 8) return acquire(callers_[repeat(caller, broker)], true);
      if (caller.fence == 0 || choice < 8) return;
      return choice < 13 ? renew(caller, false)
                         : release(caller, false, one_in(4) ? any_lease() : 0);
    }
    if (choice < 9) return acquire(caller, !one_in(6));
    if (choice < 12) return renew(caller, true);
    if (choice < 14) return cancel(caller);
    release(caller, true, one_in(5) ? any_lease() : 0);
  }

  // A token's operations come under a serial of their own, and name the fence.
  Op& add_op(Verb verb, const Caller& caller, bool own) {
    const Claim& claim = caller.claim;
    return ops_.emplace_back(Op{
        .verb = verb,
        .owned = own,
        .serial = own ? claim.call : kTokenSerial,
        .party = {.id = derived_id(fmt::format("hold {}", claim.id)),
                  .reentry = claim.reentry == 0 ? Id{} : derived_id(std::to_string(claim.reentry)),
                  .permits = claim.permits,
                  .capacity = claim.capacity,
                  .mode = claim.mode,
                  .watched = !caller.repeatable,
                  .repeatable = caller.repeatable},
        .lease = Millis(caller.lease),
        .fence = own ? 0 : caller.fence,
        .key = caller.lock->key,
        .label = claim.label});
  }

  void acquire(Caller& caller, bool waits) {
    Op& op = add_op(Verb::kAcquire, caller, true);
    op.waits = waits;
    op.done = [this, &caller, waits](const Result& result) {
      if (dead_waiters_ && result.outcome == Outcome::kQueued) return;
      Tracked& lock = *caller.lock;
      const Claim& claim = caller.claim;
      const Verdict verdict = lock.model.acquire(claim, waits, caller.lease, result.fence);
      const auto index = static_cast<size_t>(verdict);
      note(lock, kVerdicts[index],
           fmt::format("#{} call {}: {} {}/{} key {} lease {} waits {}", claim.id, claim.call,
                       kModeNames[static_cast<size_t>(claim.mode)], claim.permits, claim.capacity,
                       claim.reentry, caller.lease, waits));
      expect(result.outcome == kOutcomes[index], lock,
             fmt::format("the script's outcome was {}", static_cast<int>(result.outcome)));
      if (result.outcome != Outcome::kDone) return;
      if (verdict == Verdict::kGranted) {
        expect(result.fence > lock.highest_fence, lock, "the fence did not rise");
        lock.highest_fence = result.fence;
      }
      const Hold& hold = *lock.model.hold_of(claim.id);
      expect(result.fence == hold.fence, lock, "the hold did not keep its fence");
      expect(result.lease.count() == hold.expires - redis_.now(), lock, "the lease is wrong");
      caller.fence = result.fence;
      if (verdict != Verdict::kRepeated) woken_.erase(claim.call);
    };
  }

  void renew(Caller& caller, bool own) {
    Op& op = add_op(Verb::kRenew, caller, own);
    if (!own) op.lease = Millis(any_lease());
    if (one_in(5)) op.ends_at = redis_.now() + any_lease();
    const int64_t ends_at = op.ends_at > 0 ? op.ends_at : INT64_MAX;
    const int64_t until = std::min(redis_.now() + op.lease.count(), ends_at);
    op.done = [this, &caller, until, ends_at, fence = op.fence](const Result& result) {
      Tracked& lock = *caller.lock;
      const int id = caller.claim.id;
      const bool held = lock.model.renew(id, fence, until);
      note(lock, held ? "renewed" : "not renewed", fmt::format("#{} to {}", id, until % 1'000'000));
      expect(result.outcome == (held ? Outcome::kDone : Outcome::kGone), lock, "wrong renewal");
      if (!held) return;
      const int64_t valid_until = std::min(lock.model.hold_of(id)->expires, ends_at);
      expect(result.lease.count() == valid_until - redis_.now(), lock,
             "the renewed lease is wrong");
    };
  }

  void release(Caller& caller, bool own, int64_t keep) {
    Op& op = add_op(Verb::kRelease, caller, own);
    op.keep = Millis(keep);
    op.done = [this, &caller, keep, own, fence = op.fence](const Result& result) {
      Tracked& lock = *caller.lock;
      const bool held = lock.model.release(caller.claim.id, fence, keep);
      note(lock,
           !held      ? "not held"
           : keep > 0 ? "kept"
                      : "released",
           fmt::format("#{} keep {}", caller.claim.id, keep));
      expect(result.outcome == (held ? Outcome::kDone : Outcome::kGone), lock, "wrong release");
      if (held && !own && !caller.repeatable) ended_.push_back(&caller);
    };
  }

  void cancel(Caller& caller) {
    add_op(Verb::kUndo, caller, true).done = [this, &caller](const Result&) {
      caller.lock->model.cancel(caller.claim.id, caller.claim.call);
      note(*caller.lock, "cancelled",
           fmt::format("#{} call {}", caller.claim.id, caller.claim.call));
    };
  }

  void evict(Tracked& lock, Fence fence) {
    const auto done = [this, &lock, fence](const Result& result) {
      const std::vector<Hold> evicted = lock.model.evict(fence);
      note(lock, evicted.empty() ? "none evicted" : "evicted", std::to_string(evicted.size()));
      compare_holds(lock, evicted, result.view->holders);
      for (const Hold& hold : evicted) {
        if (!hold.kept) ended_.push_back(&callers_[hold.claim.call]);
      }
    };
    ops_.push_back({.verb = Verb::kEvict, .fence = fence, .key = lock.key, .done = done});
  }

  void inspect(Tracked& lock) {
    const auto done = [this, &lock](const Result& result) {
      note(lock, "inspected", "");
      compare_holds(lock, lock.model.holds(), result.view->holders);
      std::vector<std::string> expected;
      std::vector<std::string> listed;
      for (const Claim& waiter : lock.model.waiters()) expected.push_back(waiter.label);
      for (const Listed& waiter : result.view->waiters) listed.push_back(waiter.label);
      expect(listed.size() == expected.size(), lock, "the number of waiters differs");
      // Those that may all enter now have no order among themselves.
      for (auto* labels : {&expected, &listed}) {
        std::ranges::sort(std::span(*labels).first(lock.model.admissible()));
      }
      expect(listed == expected, lock, "the waiters' order differs");
    };
    ops_.push_back({.verb = Verb::kInspect, .key = lock.key, .done = done});
  }

  void compare_holds(const Tracked& lock, const std::vector<Hold>& holds,
                     const std::vector<Listed>& holders) {
    using Row = std::tuple<Fence, Mode, uint32_t, std::string, int64_t, bool>;
    std::multiset<Row> expected;
    std::multiset<Row> listed;
    for (const auto& [claim, fence, expires, kept, repeated] : holds) {
      expected.emplace(fence, claim.mode, claim.permits, claim.label, expires - redis_.now(), kept);
    }
    for (const Listed& it : holders) {
      listed.emplace(it.fence, it.mode, it.permits, it.label, it.expires_in.count(), it.kept);
    }
    expect(listed == expected, lock, "the holders differ");
  }

  bool is_waiting(Serial call) const {
    if (call == kTokenSerial) return false;
    return std::ranges::count(callers_[call].lock->model.waiters(), call, &Claim::call) > 0;
  }

  void flush(size_t broker) {
    if (ops_.empty()) return;
    std::set<std::string> keys;
    for (const Op& op : ops_) keys.emplace(op.key.text());
    std::set<Serial> told;
    for_each_notice(redis_.run(layouts_[broker], std::exchange(ops_, {}), queue_limit_),
                    [&](Notice notice, Serial serial) {
                      told.insert(serial);
                      // News of an eviction also wakes a call that has queued again since.
                      if (notice == Notice::kWake || is_waiting(serial)) woken_.insert(serial);
                    });
    for (const Caller* caller : std::exchange(ended_, {})) {
      const bool again = caller->lock->model.hold_of(caller->claim.id) != nullptr;
      expect(told.contains(caller->claim.call) || again || caller->broker == broker, *caller->lock,
             "a holder was not told of its end");
    }
    for (const Tracked& lock : locks_) {
      if (keys.contains(lock.key) && !dead_waiters_) check_key_and_wakes(lock);
    }
  }

  void check_key_and_wakes(const Tracked& lock) {
    const Lock& model = lock.model;
    const int64_t expiry = redis_.expiry_of(lock.key);
    const bool unused = model.holds().empty() && model.waiters().empty();
    expect(unused ? expiry == -2 : expiry > redis_.now(), lock, "the key or its TTL is wrong");
    for (const Hold& hold : model.holds()) {
      expect(expiry >= hold.expires, lock, "the key would expire before a hold");
    }
    for (const Claim& waiter : std::span(model.waiters()).first(model.admissible())) {
      expect(woken_.contains(waiter.call), lock, fmt::format("#{} was not woken", waiter.id));
    }
  }

  void pass(int64_t millis) {
    redis_.pass(millis);
    for (Tracked& lock : locks_) {
      const size_t before = lock.model.holds().size();
      lock.model.advance_to(redis_.now());
      if (lock.model.holds().size() < before) note(lock, "expired", "");
    }
  }

  // One word from a broker keeps the places of all its waiters, who then ask only when woken.
  void recheck_lines(size_t broker) {
    for (const Tracked& lock : locks_) {
      const std::vector<Claim>& waiters = lock.model.waiters();
      const auto first = std::ranges::find(
          waiters, broker, [&](const Claim& waiter) { return callers_[waiter.call].broker; });
      if (first == waiters.end()) continue;
      Op& op = add_op(Verb::kRecheck, callers_[first->call], true);
      op.owned = false;
      op.lease = Millis(3000);
      op.cursor = "no bookmark";
      op.done = [this, &lock](const Result& result) {
        note(lock, "re-checked", "");
        expect(result.outcome == Outcome::kQueued, lock, "a waiter has lost its place");
      };
    }
    flush(broker);
  }

  // Brokers ask in no agreed order, so arrival order is the script's to keep.
  void recheck() {
    last_recheck_ = redis_.now();
    const size_t first = below(kBrokers);
    for (size_t i = 0; i < kBrokers; ++i) {
      const size_t broker = (first + i) % kBrokers;
      if (rechecks_by_line_) recheck_lines(broker);
      for (const Tracked& lock : locks_) {
        const std::vector<Claim>& waiters = lock.model.waiters();
        for (const auto& waiter : std::views::reverse(waiters)) {
          const bool asks = !rechecks_by_line_ || woken_.contains(waiter.call);
          if (asks && callers_[waiter.call].broker == broker) acquire(callers_[waiter.call], true);
        }
      }
      flush(broker);
    }
  }

  void pass_and_recheck(int64_t millis) {
    if (redis_.now() + millis > last_recheck_ + kRecheck) recheck();
    pass(millis);
  }

  // A broker dies. For a few seconds its waiters may delay the others, but not reorder them.
  void kill_waiters() {
    if (queue_limit_ < 1000) return;  // when the dead stop counting towards it is not promised
    const size_t broker = below(kBrokers);
    for (Tracked& lock : locks_) {
      for (const Claim& waiter : std::vector(lock.model.waiters())) {
        Caller& caller = callers_[waiter.call];
        if (caller.broker != broker) continue;
        lock.model.cancel(waiter.id, waiter.call);
        note(lock, "died", fmt::format("#{}", waiter.id));
        // No call is heard of again that could take up its place.
        for (Caller& other : callers_) {
          if (other.claim.id == waiter.id) other.claim.id += 1'000'000;
        }
      }
    }
    dead_waiters_ = true;
    for (int i = 0; i < kDeadWaiterRechecks; ++i) {
      // The delay may begin only when the lock is next used, so use it. No hold has this fence.
      for (Tracked& lock : locks_) evict(lock, 1);
      flush(broker);
      recheck();
      pass(kRecheck);
    }
    // The broker comes back under its old instance, as a real one cannot, so its dead must be gone.
    for (const Tracked& lock : locks_) {
      ops_.push_back({.verb = Verb::kTidy, .key = lock.key, .done = [](const Result&) {}});
    }
    flush(broker);
    dead_waiters_ = false;
    recheck();
  }

  // Every waiter is served in the end, and then the holds are released or left to expire.
  void finish() {
    const bool releases = one_in(2);
    const auto busy = [](const Tracked& lock) {
      return !lock.model.holds().empty() || !lock.model.waiters().empty();
    };
    while (std::ranges::any_of(locks_, busy)) {
      for (const Tracked& lock : locks_) {
        for (const Hold& hold : lock.model.holds()) {
          if (releases || !lock.model.waiters().empty()) {
            release(callers_[hold.claim.call], false, 0);
          }
        }
      }
      flush(0);
      recheck();
      pass(kRecheck);
    }
    // A key may outlast its last lapsed holder, but not the longest lease that it has seen.
    pass(kTick * (kLeases.back() / kTick + 1));
    INFO("seed " << seed_);
    REQUIRE(redis_.lock_keys().empty());
  }

  static constexpr Serial kTokenSerial = 1'000'000;

  ClockedRedis& redis_;
  unsigned seed_;
  std::mt19937 random_;
  Tally& tally_;
  uint32_t queue_limit_;
  std::vector<Mode> modes_;
  size_t crowd_;  // tenths of the operations that bring a new caller
  std::vector<Layout> layouts_;
  std::vector<Tracked> locks_;
  std::deque<Caller> callers_;  // by call
  std::vector<Op> ops_;
  std::set<Serial> woken_;
  std::vector<const Caller*> ended_;  // by another's act, in this batch
  int64_t last_recheck_ = 0;
  bool dead_waiters_ = false;
  bool rechecks_by_line_ = false;  // and not by each waiter's asking again
  std::map<std::string, std::string> log_;
};

TEST_CASE("The lock script grants what the model grants, in the same order") {
  run_seeds<History>(
      100,
      {"granted", "re-entered", "repeated", "queued", "busy", "upgrade", "full", "renewed",
       "released", "kept", "cancelled", "evicted", "expired", "died", "re-checked"},
      20);
}

}  // namespace
}  // namespace lockbroker::store::model
