#include "tests/unit/core/rig.h"

namespace lockbroker::core {

using store::Outcome;
using store::Verb;

SCENARIO("Validity is counted from the sending, less the allowance") {
  Rig rig;
  const Time sent = rig.now;
  rig.run(1, rig.acquire({"a"}));
  rig.pass(2s);

  WHEN("Redis answers two seconds later") {
    rig.answer(Verb::kAcquire);
    CHECK(rig.client.expect<Granted>().validity.until == sent + 9s);
  }
  WHEN("the master was last named some time before") {
    rig.answer(Verb::kAcquire, {.trusted_until = sent + 5s});
    CHECK(rig.client.expect<Granted>().validity.until == sent + 5s);
  }
  WHEN("the answer comes after the validity has passed") {
    rig.pass(7s);
    rig.answer(Verb::kAcquire);
    THEN("nothing is granted, and what Redis holds is freed") {
      rig.answer(Verb::kRelease);
      CHECK(rig.client.expect<Failed>().refusal == Refusal::kUnavailable);
      CHECK(rig.is_idle());
    }
  }
}

SCENARIO("The watchdog") {
  Rig rig;
  rig.run(1, rig.acquire({"a"}));
  rig.answer(Verb::kAcquire);
  const Time valid_until = rig.client.expect<Granted>().validity.until;

  WHEN("a third of the lease passes") {
    rig.pass(3200ms);
    CHECK(rig.sent.empty());
    rig.pass(140ms);
    rig.answer(Verb::kRenew);
    CHECK(rig.client.expect<Renewed>().validity.until > valid_until + 3s);
  }
  WHEN("Redis stays silent") {
    rig.pass(valid_until - rig.now - 1ms);
    CHECK_FALSE(rig.client.has_events());
    rig.pass(1ms);
    CHECK(rig.client.expect<Lost>().cause == Loss::kUnreachable);
    THEN("a late renewal revives nothing, and the holder gets the allowance to stop") {
      rig.answer(Verb::kRenew);
      rig.pass(999ms);
      CHECK(rig.sent.empty());
      rig.pass(1ms);
      rig.answer(Verb::kRelease);
      CHECK_FALSE(rig.client.has_events());
      CHECK(rig.is_idle());
    }
  }
  WHEN("the client reads nothing for many renewals") {
    for (int renewal = 0; renewal < 10; ++renewal) {
      rig.pass(3340ms);
      rig.answer(Verb::kRenew);
    }
    rig.client.expect<Renewed>();
    CHECK_FALSE(rig.client.has_events());
  }
  WHEN("a quiet period begins") {
    rig.begin_quiet_period();
    CHECK(rig.answer(Verb::kRenew).restorable);
  }
}

SCENARIO("A grant that crosses the news of a quiet period is restored at once") {
  Rig rig;
  rig.run(1, rig.acquire({"a"}));
  rig.begin_quiet_period();
  rig.answer(Verb::kAcquire);
  rig.pass(0s);
  CHECK(rig.answer(Verb::kRenew).restorable);
}

SCENARIO("A cancelled acquire leaves nothing") {
  Rig rig;
  rig.run(1, rig.acquire({"a"}, 1h));
  rig.run(1, Free{});

  WHEN("Redis had granted it") {
    rig.answer(Verb::kAcquire);
    rig.answer(Verb::kRelease);
    CHECK_FALSE(rig.client.expect<Released>().was_held);
    CHECK(rig.is_idle());
  }
  WHEN("it may still be on its way to Redis") {
    rig.answer(Verb::kAcquire, {.outcome = Outcome::kInterrupted, .may_have_run = true});
    rig.answer(Verb::kRelease, {.outcome = Outcome::kGone});
    rig.client.expect<Released>();
    THEN("it is released again once it is void") {
      rig.pass(Timing(10s).void_after());
      rig.answer(Verb::kRelease);
      CHECK(rig.is_idle());
    }
  }
}

SCENARIO("A release takes this broker's next run of readers to Redis with it") {
  Rig rig;
  rig.run(1, rig.acquire({"a"}));
  rig.answer(Verb::kAcquire);
  for (int64_t id = 1;
       const Mode mode : {Mode::kShared, Mode::kShared, Mode::kExclusive, Mode::kShared}) {
    Acquire waiter = rig.acquire({"a"}, 1h);
    waiter.hold.party.mode = mode;
    rig.run(++id, std::move(waiter));
    rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued});
  }
  rig.run(1, Free{});
  rig.answer(Verb::kRelease);
  for (int reader = 0; reader < 2; ++reader) {
    const store::Op op = rig.answer(Verb::kAcquire);
    CHECK(op.has_place);
    CHECK(op.party.mode == Mode::kShared);
  }
  CHECK(rig.sent.empty());
}

SCENARIO("The names after the first are tried in one trip") {
  Rig rig;
  rig.run(1, rig.acquire({"a", "b", "c", "d"}, 1h));
  rig.answer(Verb::kAcquire);
  REQUIRE(rig.sent.size() == 3);
  CHECK_FALSE(rig.answer(Verb::kAcquire).waits);

  WHEN("all are free") {
    rig.answer(Verb::kAcquire);
    rig.answer(Verb::kAcquire);
    for (int member = 0; member < 4; ++member) rig.answer(Verb::kRenew);
    CHECK(rig.client.expect<Granted>().extra_fences.size() == 3);
  }
  WHEN("one is busy") {
    rig.answer(Verb::kAcquire, {.outcome = Outcome::kBusy});
    rig.answer(Verb::kAcquire);
    const store::Op undo = rig.answer(Verb::kUndo);
    const store::Op wait = rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued});
    THEN("it gives back those after it, and waits, out of reach of a late undo") {
      CHECK(undo.key == "d");
      CHECK(wait.key == "c");
      CHECK(wait.waits);
      CHECK(wait.attempt > undo.attempt);
    }
    THEN("giving up frees them again, in case the undo was lost") {
      rig.close(Ending::kLetGo);
      for (const char* key : {"a", "b", "c", "d"}) CHECK(rig.answer(Verb::kRelease).key == key);
      CHECK(rig.is_idle());
    }
  }
}

SCENARIO("Several names") {
  Rig rig;
  rig.run(1, rig.acquire({"a", "b"}, 1h));
  const store::Op first = rig.answer(Verb::kAcquire);

  WHEN("the first is lost before the grant") {
    rig.answer(Verb::kAcquire);
    rig.answer(Verb::kRenew, {.outcome = Outcome::kGone});
    rig.answer(Verb::kRenew);
    THEN("both are freed, and it starts again under an id that no late release can match") {
      CHECK(rig.answer(Verb::kRelease).key == "a");
      CHECK(rig.answer(Verb::kRelease).key == "b");
      rig.pass(1s);
      CHECK(rig.answer(Verb::kAcquire).party.id != first.party.id);
      CHECK_FALSE(rig.client.has_events());
    }
  }
}

}  // namespace lockbroker::core
