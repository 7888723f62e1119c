// What becomes of holds and waits when their stream ends, or their client falls silent.

#include "tests/unit/core/rig.h"

namespace lockbroker::core {

using store::Notice;
using store::Outcome;
using store::Verb;

namespace {

constexpr Duration kAllowance = 1s;

Acquire with_lease(Acquire acquire, Millis lease) {
  acquire.hold.lease = lease;
  return acquire;
}

// The last validity among the events that wait.
Validity latest(Rig& rig, Validity validity) {
  while (rig.client.has_events()) validity = rig.client.expect<Renewed>().validity;
  return validity;
}

}  // namespace

SCENARIO("A stream ends while it has a hold") {
  Rig rig;
  const bool greeted = GENERATE(false, true);
  if (greeted) rig.hear();
  const Validity validity = rig.take(rig.acquire({"a"})).validity;

  WHEN("its client lets go") {
    rig.close(Ending::kLetGo);
    rig.answer(Verb::kRelease);
    CHECK(rig.is_idle());
    CHECK(rig.client.tasks.empty());
  }
  WHEN("it is cut") {
    rig.close(Ending::kCut);
    CHECK(rig.is_idle());
    THEN("the hold is not renewed, and is freed once the client has had time to stop") {
      CHECK(rig.expect_release_at(validity.until + kAllowance).owned);
      CHECK_FALSE(rig.client.has_events());
      CHECK(rig.client.tasks.empty());
    }
    THEN("proof of death frees it at once") {
      rig.pass(1s);
      rig.close(Ending::kLetGo);
      rig.answer(Verb::kRelease);
      rig.pass(60s);
      CHECK(rig.sent.empty());
    }
    THEN("a second cut changes nothing") {
      rig.close(Ending::kCut);
      rig.expect_release_at(validity.until + kAllowance);
    }
    THEN("it is still freed after the stream is forgotten") {
      Broker::forget(rig.client);
      CHECK(rig.client.tasks.empty());
      rig.expect_release_at(validity.until + kAllowance);
    }
  }
  WHEN("its client falls silent") {
    rig.close(Ending::kSilent);
    if (!greeted) CHECK(rig.client.expect<Lost>().cause == Loss::kSilent);
    rig.expect_release_at(validity.until + kAllowance);
    CHECK_FALSE(rig.client.has_events());
  }
  WHEN("the broker shuts down") {
    rig.shut_down();
    if (!greeted) CHECK(rig.client.expect<Lost>().cause == Loss::kShutdown);
    CHECK_FALSE(rig.client.has_events());
    CHECK(rig.sent.empty());
    CHECK(rig.is_idle());
  }
}

SCENARIO("A hold is resumed elsewhere after a cut") {
  Rig rig;
  rig.hear();
  rig.run(1, rig.acquire({"a"}));
  const store::Serial serial = rig.answer(Verb::kAcquire).serial;
  rig.close(Ending::kCut);

  WHEN("Redis's notice comes") {
    rig.notify(Notice::kMoved, serial);
    rig.close(Ending::kLetGo);
    rig.pass(60s);
    CHECK(rig.sent.empty());
  }
  WHEN("the notice is lost") {
    THEN("the release bears the old generation, and is not tried again") {
      CHECK(rig.expect_release_at(rig.now + 10s, {.outcome = Outcome::kMoved}).generation == 0);
      rig.pass(60s);
      CHECK(rig.sent.empty());
      CHECK(rig.is_idle());
    }
  }
}

SCENARIO("A hold is resumed elsewhere while its old stream seems alive") {
  Rig rig;
  rig.hear();
  rig.run(1, rig.acquire({"a"}));
  const store::Serial serial = rig.answer(Verb::kAcquire).serial;
  rig.client.expect<Granted>();

  if (GENERATE(true, false)) {
    rig.notify(Notice::kMoved, serial);
  } else {
    rig.pass(3400ms);
    rig.answer(Verb::kRenew, {.outcome = Outcome::kMoved});
  }
  rig.client.expect<Lost>();
  rig.pass(60s);
  CHECK(rig.sent.empty());
  CHECK(rig.is_idle());
}

SCENARIO("A hold with a long lease of its own") {
  Rig rig;

  GIVEN("a stream with no greeting") {
    const Validity validity = rig.take(with_lease(rig.acquire({"a"}), 60s)).validity;
    CHECK(validity.grace == 0s);
    rig.close(Ending::kCut);
    rig.expect_release_at(validity.until + kAllowance);
  }
  GIVEN("a greeting") {
    rig.hear();
    const Time granted = rig.now;
    const Validity validity = rig.take(with_lease(rig.acquire({"a"}), 60s)).validity;
    CHECK(validity.until == granted + 9s);
    CHECK(validity.grace == 50s);
    WHEN("the stream is cut") {
      rig.close(Ending::kCut);
      rig.expect_release_at(granted + 60s);
    }
    WHEN("the client abandons it") {
      rig.run(1, Abandon{});
      CHECK(rig.client.expect<Lost>().cause == Loss::kSilent);
      rig.expect_release_at(validity.until + kAllowance);
    }
  }
  GIVEN("a greeting and a max_hold") {
    rig.hear();
    Acquire acquire = with_lease(rig.acquire({"a"}), 60s);
    acquire.max_hold = 12s;
    const Validity first = rig.take(std::move(acquire)).validity;
    CHECK(first.grace == 3s);
    CHECK_FALSE(first.reaches_max_hold);
    rig.pass(3s);
    rig.hear();
    rig.pass_renewing(1s);
    const Validity last = latest(rig, first);
    CHECK(last.until == first.until + 3s);
    CHECK(last.grace == 0s);
    CHECK(last.reaches_max_hold);
  }
}

SCENARIO("A client stalls") {
  Rig rig;
  rig.hear();
  const Time heard = rig.now;
  Validity validity = rig.take(rig.acquire({"a"})).validity;
  rig.pass_renewing(7500ms);
  validity = latest(rig, validity);
  CHECK(validity.until == heard + 10s);

  WHEN("it is heard again") {
    rig.hear();
    THEN("it gets the validity that was held back, with no trip to Redis") {
      CHECK(rig.client.expect<Renewed>().validity.until > heard + 15s);
      CHECK(rig.sent.empty());
    }
    THEN("a second stall frees nothing before that validity is over") {
      validity = latest(rig, validity);
      rig.close(Ending::kSilent);
      rig.expect_release_at(validity.until + kAllowance);
    }
  }
  WHEN("it is not") {
    rig.pass_renewing(2500ms);
    CHECK_FALSE(rig.client.has_events());
    rig.close(Ending::kSilent);
    rig.expect_release_at(heard + 10s + kAllowance);
  }
}

SCENARIO("A grant to a client that has been silent for a while") {
  Rig rig;
  rig.hear();
  const Time heard = rig.now;
  rig.pass(8s);
  CHECK(rig.take(rig.acquire({"a"})).validity.until == heard + 10s);
  rig.hear();
  CHECK(rig.client.expect<Renewed>().validity.until == heard + 17s);
}

SCENARIO("A stream is cut while it waits") {
  Rig rig;
  const bool greeted = GENERATE(false, true);
  if (greeted) rig.hear();
  rig.run(1, rig.acquire({"a"}, 1h));
  const Outcome outcome = GENERATE(Outcome::kQueued, Outcome::kDone);
  rig.close(Ending::kCut);
  rig.answer(Verb::kAcquire, {.outcome = outcome});

  if (!greeted) {
    rig.answer(Verb::kRelease);
  } else if (GENERATE(false, true)) {
    rig.close(Ending::kLetGo);
    rig.answer(Verb::kRelease);
  } else {
    rig.expect_release_at(rig.now + 3s);
  }
  CHECK_FALSE(rig.client.has_events());
  CHECK(rig.client.tasks.empty());
  CHECK(rig.is_idle());
}

SCENARIO("The broker shuts down while a stream waits") {
  Rig rig;
  const bool greeted = GENERATE(false, true);
  if (greeted) rig.hear();
  rig.run(1, rig.acquire({"a"}, 1h));
  rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued});
  rig.shut_down();
  if (!greeted) {
    CHECK(rig.client.expect<Failed>().refusal == Refusal::kUnavailable);
    rig.answer(Verb::kRelease);
  }
  CHECK_FALSE(rig.client.has_events());
  CHECK(rig.sent.empty());
  CHECK(rig.is_idle());
}

SCENARIO("A wait that was cancelled keeps no place through a cut") {
  Rig rig;
  rig.hear();
  rig.run(1, rig.acquire({"a"}, 1h));
  rig.run(1, Free{});
  rig.close(Ending::kCut);
  rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued});
  rig.answer(Verb::kRelease);
  CHECK(rig.is_idle());
}

SCENARIO("A release is refused its keep") {
  Rig rig;
  const Free free{.parting = {.refusal = Failed{Refusal::kLimit, "keep_ms"}}};

  WHEN("it ends a hold") { rig.take(rig.acquire({"a"})); }
  WHEN("it ends a wait") {
    rig.run(1, rig.acquire({"a"}, 1h));
    rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued});
  }
  rig.run(1, free);
  CHECK_FALSE(rig.client.has_events());
  CHECK(rig.answer(Verb::kRelease).keep == 0s);
  CHECK(rig.client.expect<Failed>().message == "keep_ms");
  CHECK(rig.is_idle());
}

}  // namespace lockbroker::core
