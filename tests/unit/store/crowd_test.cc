// No script's work grows with the crowd on a lock. CROWD=N runs these with another size.

#include <algorithm>
#include <catch2/catch.hpp>
#include <cstdlib>
#include <deque>
#include <set>

#include "server/store/batch_queue.h"
#include "server/store/ids.h"
#include "tests/unit/store/model_redis.h"

namespace lockbroker::store {
namespace {

constexpr int64_t kLease = 60'000;
// A call costs Redis a few µs, with the Lua around it.
constexpr int64_t kMostCalls = 2000;

class Crowd {
 public:
  Crowd() {
    const char* chosen = std::getenv("CROWD");
    size = chosen != nullptr ? std::stoul(chosen) : 3000;
  }

  Op op(Verb verb, Serial serial, Mode mode = Mode::kShared) {
    return {.verb = verb,
            .waits = true,
            .owned = verb != Verb::kRecheck,
            .serial = serial,
            .party = {.id = derived_id(std::to_string(serial)), .mode = mode},
            .lease = Millis(verb == Verb::kRecheck ? 3000 : kLease),
            .key = "crowded"};
  }

  // Runs one batch, and returns its last result.
  Result run(const Layout& broker, std::vector<Op> ops) {
    Result last;
    for (Op& op : ops) {
      op.done = [&, verb = op.verb](const Result& result) {
        granted += verb == Verb::kAcquire && result.outcome == Outcome::kDone ? 1 : 0;
        last = result;
      };
    }
    const int64_t before = redis.commands_run();
    for_each_notice(redis.run(broker, std::move(ops), UINT32_MAX),
                    [&](Notice notice, Serial serial) {
                      if (notice == Notice::kWake) woken.push_back(serial);
                      if (notice == Notice::kEvicted) ++evicted;
                    });
    REQUIRE(redis.commands_run() - before < kMostCalls);
    return last;
  }

  // The serials from 1 to `size` ask for the lock as readers.
  void arrive(const Layout& broker) {
    for (Serial serial = 1; serial <= size;) {
      std::vector<Op> ops;
      while (serial <= size && ops.size() < BatchQueue::kBatch) {
        ops.push_back(op(Verb::kAcquire, serial++));
      }
      run(broker, std::move(ops));
    }
  }

  void tidy(const Layout& broker) {
    while (redis.is_unfinished()) run(broker, {op(Verb::kTidy, 0)});
  }

  // Goes through all the pages of a listing or an eviction, and returns the parties on them.
  std::set<Id> page_through(Op op) {
    std::set<Id> parties;
    do {
      const Result page = run(ours, {op});
      REQUIRE(page.outcome == Outcome::kDone);
      for (const Listed& party : page.view->holders) parties.insert(party.id);
      for (const Listed& party : page.view->waiters) parties.insert(party.id);
      op.cursor = page.cursor;
    } while (!op.cursor.empty());
    return parties;
  }

  LockView counts() { return *run(ours, {{.most_waiters = 0, .key = "crowded"}}).view; }

  model::ClockedRedis redis;
  const Layout ours{0, "ours"};
  const Layout theirs{0, "theirs"};
  size_t size;
  size_t granted = 0;
  size_t evicted = 0;
  std::deque<Serial> woken;
};

constexpr Serial kWriter = 100'000'000;

SCENARIO("A crowd of readers holds a lock") {
  Crowd crowd;
  crowd.arrive(crowd.ours);
  REQUIRE(crowd.granted == crowd.size);
  Op writer = crowd.op(Verb::kAcquire, kWriter, Mode::kExclusive);

  WHEN("it is inspected") {
    const Op inspect{.key = "crowded"};
    CHECK(crowd.page_through(inspect).size() == std::min<size_t>(crowd.size, kMostListed));
    crowd.run(crowd.ours, std::vector(100, inspect));
  }
  WHEN("they are evicted") {
    crowd.run(crowd.ours, {writer});
    CHECK(crowd.page_through({.verb = Verb::kEvict, .key = "crowded"}).size() == crowd.size);
    CHECK(crowd.evicted == crowd.size);
    CHECK(crowd.run(crowd.ours, {writer}).outcome == Outcome::kDone);
  }
  WHEN("one is evicted, and a newcomer is not") {
    const Fence fence = crowd.run(crowd.ours, {crowd.op(Verb::kRenew, 2)}).fence;
    CHECK(crowd.page_through({.verb = Verb::kEvict, .fence = fence, .key = "crowded"}).size() == 1);

    Op evict{.verb = Verb::kEvict, .key = "crowded"};
    evict.cursor = crowd.run(crowd.ours, {evict}).cursor;
    crowd.redis.pass(1);
    crowd.run(crowd.ours, {crowd.op(Verb::kAcquire, crowd.size + 1)});
    crowd.page_through(evict);
    CHECK(crowd.counts().holder_count == 1);
  }
  WHEN("all but one lapse") {
    crowd.redis.pass(kLease - 1);
    const Serial last = crowd.size;
    crowd.run(crowd.ours, {crowd.op(Verb::kRenew, last)});
    crowd.redis.pass(2);
    THEN("none is renewed, and a try is not told that they keep it busy") {
      writer.waits = false;
      CHECK(crowd.run(crowd.ours, {crowd.op(Verb::kRenew, last / 2)}).outcome == Outcome::kGone);
      CHECK(crowd.run(crowd.ours, {crowd.op(Verb::kRelease, last)}).outcome == Outcome::kDone);
      CHECK(crowd.run(crowd.ours, {writer}).outcome == Outcome::kInterrupted);
      crowd.tidy(crowd.ours);
      CHECK(crowd.run(crowd.ours, {writer}).outcome == Outcome::kDone);
    }
  }
}

SCENARIO("A crowd of readers waits behind a writer") {
  Crowd crowd;
  crowd.run(crowd.ours, {crowd.op(Verb::kAcquire, kWriter, Mode::kExclusive)});
  crowd.arrive(crowd.theirs);
  const Op next_writer = crowd.op(Verb::kAcquire, kWriter + 1, Mode::kExclusive);
  const int64_t life = crowd.run(crowd.ours, {next_writer}).life;
  const Op release = crowd.op(Verb::kRelease, kWriter, Mode::kExclusive);
  const auto pass_seconds = [&](int seconds, bool theirs_lives) {
    for (int second = 0; second < seconds; ++second) {
      crowd.redis.pass(1001);
      if (theirs_lives) crowd.run(crowd.theirs, {crowd.op(Verb::kRecheck, 1)});
      CHECK(crowd.run(crowd.ours, {crowd.op(Verb::kRecheck, kWriter + 1)}).life == life);
      crowd.tidy(crowd.ours);
    }
  };

  WHEN("their broker re-checks once a second") {
    const int64_t before = crowd.redis.commands_run();
    pass_seconds(10, true);
    CHECK(crowd.redis.commands_run() - before < 500);
    crowd.run(crowd.ours, {release});
    THEN("they enter in order, and before the next writer") {
      for (Serial next = 1; !crowd.woken.empty();) {
        std::ranges::sort(crowd.woken);
        std::vector<Op> ops;
        while (!crowd.woken.empty() && ops.size() < BatchQueue::kBatch) {
          if (crowd.woken.front() != next++) FAIL(crowd.woken.front() << " is out of turn");
          ops.push_back(crowd.op(Verb::kAcquire, crowd.woken.front()));
          crowd.woken.pop_front();
        }
        crowd.run(crowd.theirs, std::move(ops));
        crowd.tidy(crowd.theirs);
      }
      CHECK(crowd.granted == crowd.size + 1);
      CHECK(crowd.counts().waiter_count == 1);
    }
  }
  WHEN("their broker dies as the lock is freed") {
    crowd.run(crowd.ours, {release});
    pass_seconds(3, false);
    CHECK(crowd.run(crowd.ours, {next_writer}).outcome == Outcome::kDone);
  }
  WHEN("their broker falls silent behind another's waiter") {
    crowd.run(crowd.ours, {release, crowd.op(Verb::kRelease, kWriter + 1)});
    crowd.redis.pass(4000);
    crowd.run(crowd.ours, {crowd.op(Verb::kTidy, 0)});
    crowd.tidy(crowd.ours);
    crowd.run(crowd.ours, {crowd.op(Verb::kAcquire, kWriter, Mode::kExclusive), next_writer});
    crowd.arrive(crowd.theirs);
    const int64_t their_life = crowd.run(crowd.theirs, {crowd.op(Verb::kRecheck, 1)}).life;
    for (int second = 0; second < 4; ++second) {
      crowd.redis.pass(1001);
      crowd.run(crowd.ours, {crowd.op(Verb::kRecheck, kWriter + 1)});
      crowd.tidy(crowd.ours);
    }
    THEN("they are swept from the queue, and it finds that out when it is back") {
      CHECK(crowd.counts().waiter_count == 1);
      CHECK(crowd.run(crowd.theirs, {crowd.op(Verb::kAcquire, 1)}).life != their_life);
    }
  }
}

}  // namespace
}  // namespace lockbroker::store
