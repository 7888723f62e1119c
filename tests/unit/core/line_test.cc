// One re-check serves all of a broker's waiters for a lock, and what is most urgent goes first.

#include "tests/unit/core/rig.h"

namespace lockbroker::core {

using store::Outcome;
using store::Verb;

SCENARIO("Waiters with places in one queue") {
  constexpr int64_t kLife = 5;
  const store::Result queued{.outcome = Outcome::kQueued, .life = kLife};
  const store::Id reentry = store::random_id();
  Rig rig;
  std::vector<store::Serial> serials;
  for (int id = 1; id <= 50; ++id) {
    Acquire command = rig.acquire({"a"}, 1h);
    if (id == 30) command.hold.party.reentry = reentry;
    rig.run(id, std::move(command));
    serials.push_back(rig.answer(Verb::kAcquire, queued).serial);
  }
  const auto expect_all_to_ask = [&] {
    for (const store::Serial serial : serials) {
      REQUIRE(rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued, .life = kLife + 1}).serial ==
              serial);
    }
    CHECK(rig.sent.empty());
  };
  rig.pass(1s);

  WHEN("nothing happens") {
    for (int second = 0; second < 10; ++second) {
      CHECK(rig.answer(Verb::kRecheck, queued).serial == serials.front());
      CHECK(rig.sent.empty());
      rig.pass(1s);
    }
  }
  WHEN("the broker's life there has begun anew") {
    rig.answer(Verb::kRecheck, {.outcome = Outcome::kQueued, .life = kLife + 1});
    expect_all_to_ask();
  }
  WHEN("the first has been dropped") {
    rig.answer(Verb::kRecheck, {.outcome = Outcome::kGone});
    expect_all_to_ask();
  }
  WHEN("Redis may have gone back to older data") {
    rig.begin_quiet_period();
    rig.answer(Verb::kRecheck, {.outcome = Outcome::kQueued, .life = kLife + 1});
    expect_all_to_ask();
  }
  WHEN("a new holder has the re-entry key of one") {
    store::Result review = queued;
    review.cursor = std::string(reentry.size(), '\0').append(reentry.data(), reentry.size());
    rig.answer(Verb::kRecheck, review);
    CHECK(rig.answer(Verb::kAcquire).serial == serials[29]);
    CHECK(rig.sent.empty());
  }
  WHEN("the holder may soon lapse") {
    rig.answer(Verb::kRecheck, {.outcome = Outcome::kQueued, .retry_in = 200ms, .life = kLife});
    rig.pass(200ms);
    rig.answer(Verb::kRecheck, queued);
  }
}

SCENARIO("After a loss of data a live hold is restored ahead of a crowd of keeps") {
  constexpr size_t kKeeps = 6000;
  constexpr size_t kAtOnce = 4096;
  Rig rig;
  for (size_t i = 0; i < kKeeps; ++i) {
    rig.take(rig.acquire({"kept"}));
    rig.run(1, Free{.parting = {.keep = 1h}});
    rig.answer(Verb::kRelease);
    rig.client.expect<Released>();
  }
  rig.take(rig.acquire({"live"}));
  rig.begin_quiet_period();
  REQUIRE(rig.sent.size() == kAtOnce);
  rig.answer(Verb::kRelease, {.outcome = Outcome::kGone});
  CHECK(rig.sent.back().first.key == "live");
}

}  // namespace lockbroker::core
