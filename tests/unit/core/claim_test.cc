// How a waiter queues for one name, and when it asks again.

#include "tests/unit/core/rig.h"

namespace lockbroker::core {

using store::Notice;
using store::Outcome;
using store::Verb;

SCENARIO("A waiter has a place in the queue") {
  Rig rig;
  const Time deadline = rig.now + 2500ms;
  rig.run(1, rig.acquire({"a"}, 2500ms));
  const store::Op first = rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued});
  CHECK(first.waits);
  CHECK_FALSE(first.has_place);

  WHEN("nothing wakes it") {
    rig.pass(900ms);
    CHECK(rig.sent.empty());
    rig.pass(100ms);
    CHECK(rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued}).has_place);
  }
  WHEN("it is woken") {
    rig.notify(Notice::kWake, first.serial);
    rig.answer(Verb::kAcquire);
    rig.client.expect<Granted>();
  }
  WHEN("a wake-up crosses a re-check") {
    rig.pass(1s);
    rig.notify(Notice::kWake, first.serial);
    rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued});
    CHECK(rig.sent.size() == 1);
  }
  WHEN("its wait runs out") {
    for (int recheck = 0; recheck < 2; ++recheck) {
      rig.pass(1s);
      rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued});
    }
    rig.pass(deadline - rig.now);
    THEN("its last try leaves the queue, so there is nothing to release") {
      CHECK_FALSE(rig.answer(Verb::kAcquire, {.outcome = Outcome::kBusy}).waits);
      CHECK(rig.client.expect<Failed>().refusal == Refusal::kBusy);
      CHECK(rig.sent.empty());
      CHECK(rig.is_idle());
    }
  }
}

SCENARIO("A waiter asks again when the holder may have lapsed") {
  Rig rig;
  rig.run(1, rig.acquire({"a"}, 1h));
  rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued, .retry_in = 200ms});
  rig.pass(199ms);
  CHECK(rig.sent.empty());
  rig.pass(1ms);
  CHECK(rig.sent.size() == 1);
}

SCENARIO("Behind a foreign key only the first waiter polls") {
  Rig rig;
  rig.run(1, rig.acquire({"a"}, 1h));
  const store::Op first = rig.answer(Verb::kAcquire, {.outcome = Outcome::kForeign});
  rig.run(2, rig.acquire({"a"}, 1h));
  CHECK(rig.answer(Verb::kAcquire, {.outcome = Outcome::kForeign}).only_reenters);
  rig.pass(150ms);
  CHECK(rig.answer(Verb::kAcquire, {.outcome = Outcome::kForeign}).serial == first.serial);
  CHECK(rig.sent.empty());
}

SCENARIO("Redis fails an acquire") {
  Rig rig;

  WHEN("it has a wait") {
    rig.run(1, rig.acquire({"a"}, 1h));
    for (int fault = 0; fault < 20; ++fault) {
      rig.answer(Verb::kAcquire, {.outcome = Outcome::kUnavailable});
      rig.pass(250ms);
    }
    rig.answer(Verb::kAcquire);
    rig.client.expect<Granted>();
  }
  WHEN("it has none, and the fault is a passing one") {
    rig.run(1, rig.acquire({"a"}));
    rig.answer(Verb::kAcquire, {.outcome = Outcome::kInterrupted});
    rig.pass(20ms);
    rig.answer(Verb::kAcquire);
    rig.client.expect<Granted>();
  }
  WHEN("it has none, and Redis is away") {
    rig.run(1, rig.acquire({"a"}));
    rig.answer(Verb::kAcquire, {.outcome = Outcome::kUnavailable});
    CHECK(rig.client.expect<Failed>().refusal == Refusal::kUnavailable);
  }
  WHEN("it can never succeed") {
    rig.run(1, rig.acquire({"a"}, 1h));
    rig.answer(Verb::kAcquire, {.outcome = Outcome::kImpossible});
    CHECK(rig.client.expect<Failed>().refusal == Refusal::kImpossible);
  }
}

SCENARIO("A waiter renews the names that it has while it waits for the next") {
  Rig rig;
  rig.run(1, rig.acquire({"a", "b"}, 1h));
  rig.answer(Verb::kAcquire);
  for (int recheck = 0; recheck < 4; ++recheck) {
    CHECK(rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued}).key == "b");
    rig.pass(1s);
  }
  CHECK(rig.answer(Verb::kRenew).key == "a");
}

}  // namespace lockbroker::core
