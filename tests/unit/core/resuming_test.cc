// Commands that a client sends again.

#include "tests/unit/core/rig.h"

namespace lockbroker::core {

using store::Notice;
using store::Outcome;
using store::Verb;

namespace {

Acquire again(Acquire acquire, uint16_t generation) {
  acquire.hold.generation = generation;
  return acquire;
}

}  // namespace

SCENARIO("A hold is resumed before its deadline") {
  Rig rig;
  rig.hear();
  const Time asked = rig.now;
  rig.run(1, rig.resume({"a"}, 8s));

  WHEN("Redis has it") {
    const store::Op op = rig.answer(Verb::kResume);
    CHECK(op.restorable);
    CHECK(op.fence == 7);
    CHECK(rig.client.expect<Renewed>().validity.until == asked + 9s);
    THEN("it is renewed and released like any other, under its new generation") {
      rig.pass(3400ms);
      CHECK(rig.answer(Verb::kRenew).generation == 1);
      rig.client.expect<Renewed>();
      rig.run(1, Free{});
      CHECK(rig.answer(Verb::kRelease).generation == 1);
      CHECK(rig.client.expect<Released>().was_held);
      CHECK(rig.is_idle());
    }
  }
  WHEN("Redis knows it to have ended") {
    rig.answer(Verb::kResume, {.outcome = Outcome::kGone});
    CHECK(rig.client.expect<Lost>().cause == Loss::kGone);
  }
  WHEN("Redis is in a quiet period") {
    rig.begin_quiet_period();
    rig.answer(Verb::kResume);
    rig.client.expect<Renewed>();
  }
  WHEN("Redis does not answer at first") {
    rig.answer(Verb::kResume, {.outcome = GENERATE(Outcome::kInterrupted, Outcome::kUnavailable,
                                                   Outcome::kClosed)});
    CHECK_FALSE(rig.client.has_events());
    rig.pass(250ms);
    rig.answer(Verb::kResume);
    rig.client.expect<Renewed>();
  }
  WHEN("Redis never answers") {
    rig.pass(8s - 1ms);
    CHECK_FALSE(rig.client.has_events());
    rig.pass(1ms);
    CHECK(rig.client.expect<Lost>().cause == Loss::kUnreachable);
  }
  WHEN("the client releases it before Redis has answered") {
    rig.run(1, Free{});
    rig.answer(Verb::kResume);
    rig.answer(Verb::kRelease);
    CHECK(rig.client.expect<Released>().was_held);
    CHECK(rig.is_idle());
  }
  WHEN("the new stream is cut too") {
    rig.close(Ending::kCut);
    rig.answer(Verb::kResume);
    THEN("it is kept for the most that any earlier stream can have promised") {
      rig.expect_release_at(asked + 10s);
    }
  }
  WHEN("a still later stream has it") {
    rig.answer(Verb::kResume, {.outcome = Outcome::kMoved});
    rig.pass(60s);
    CHECK(rig.sent.empty());
    CHECK(rig.is_idle());
  }
}

SCENARIO("A hold stops being restorable when its deadline passes") {
  Rig rig;
  rig.hear();
  rig.run(1, rig.resume({"a"}, 1s));
  rig.pass(1s);
  CHECK(rig.answer(Verb::kResume, {.outcome = Outcome::kInterrupted}).restorable);
  rig.pass(250ms);
  CHECK_FALSE(rig.answer(Verb::kResume).restorable);
}

SCENARIO("A hold is resumed past its deadline") {
  Rig rig;
  rig.hear();

  WHEN("Redis has had it all along") {
    rig.run(1, rig.resume({"a"}, -20s));
    CHECK_FALSE(rig.answer(Verb::kResume).restorable);
    CHECK(rig.client.expect<Renewed>().validity.until == rig.now + 9s);
  }
  WHEN("Redis shows it, but has lost data") {
    rig.begin_quiet_period();
    rig.run(1, rig.resume({"a"}, -20s));
    rig.answer(Verb::kResume);
    CHECK_FALSE(rig.client.has_events());
    THEN("it is confirmed if it is still there after the quiet period") {
      rig.end_quiet_period();
      rig.pass(250ms);
      rig.answer(Verb::kResume);
      rig.client.expect<Renewed>();
    }
    THEN("it is lost if that takes longer than the client waits") {
      rig.pass(5s);
      rig.client.expect<Lost>();
    }
  }
}

SCENARIO("A hold of several names is resumed") {
  Rig rig;
  rig.hear();
  const Time asked = rig.now;
  rig.run(1, rig.resume({"a", "b"}, 8s));
  rig.answer(Verb::kResume);
  CHECK_FALSE(rig.client.has_events());

  WHEN("both are there") {
    rig.answer(Verb::kResume);
    rig.client.expect<Renewed>();
  }
  WHEN("one is gone") {
    rig.answer(Verb::kResume, {.outcome = Outcome::kGone});
    rig.client.expect<Lost>();
    THEN("the other is kept while the client may be working") {
      CHECK(rig.expect_release_at(asked + 10s).key == "a");
    }
    THEN("the client can let go of it sooner") {
      rig.run(1, Free{});
      CHECK(rig.answer(Verb::kRelease).key == "a");
    }
  }
}

SCENARIO("A resumed hold has a max_hold, by Redis's clock") {
  Rig rig;
  rig.hear();
  Resume resume = rig.resume({"a"}, 1s);
  resume.hold.ends_at = 50'000;
  rig.run(1, std::move(resume));

  WHEN("two seconds of it are left") {
    rig.answer(Verb::kResume, {.granted_at = 40'000, .age = 8s});
    const Validity validity = rig.client.expect<Renewed>().validity;
    CHECK(validity.until == rig.now + 2s);
    CHECK(validity.reaches_max_hold);
    rig.pass(2s);
    while (!rig.sent.empty()) rig.answer(Verb::kRenew);
  }
  WHEN("none is left") { rig.answer(Verb::kResume, {.granted_at = 40'000, .age = 10s}); }
  CHECK(rig.client.expect<Lost>().cause == Loss::kMaxHold);
}

SCENARIO("A client reads a grant too late, and asks again on the same stream") {
  Rig rig;
  rig.hear();
  const Acquire acquire = rig.acquire({"a"});
  rig.run(1, acquire);
  const store::Op first = rig.answer(Verb::kAcquire);
  rig.client.expect<Granted>();

  WHEN("it does so once") {
    rig.run(1, again(acquire, 1));
    THEN("the grant is taken over, not freed first") {
      CHECK(rig.answer(Verb::kAcquire).party.id == first.party.id);
      rig.client.expect<Granted>();
      rig.notify(Notice::kMoved, first.serial);
      rig.run(1, Free{});
      rig.answer(Verb::kRelease);
      CHECK(rig.client.expect<Released>().was_held);
      rig.pass(60s);
      CHECK(rig.sent.empty());
    }
  }
  WHEN("it has done so three times, and its wait is over") {
    rig.run(1, again(acquire, 3));
    rig.answer(Verb::kRelease);
    CHECK(rig.client.expect<Failed>().refusal == Refusal::kUnavailable);
    CHECK(rig.is_idle());
  }
  WHEN("it names no later generation") {
    rig.run(1, acquire);
    CHECK(rig.client.expect<Failed>().refusal == Refusal::kMalformed);
    CHECK(rig.sent.empty());
  }
}

SCENARIO("A wait goes on through any number of breaks") {
  Rig rig;
  rig.hear();
  rig.run(1, again(rig.acquire({"a"}, 1h), 500));
  CHECK(rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued}).waits);
  CHECK_FALSE(rig.client.has_events());
}

SCENARIO("An acquire of several names is sent again, and gives up") {
  Rig rig;
  rig.hear();
  rig.run(1, again(rig.acquire({"a", "b"}), 1));
  rig.answer(Verb::kAcquire, {.outcome = Outcome::kBusy});
  THEN("it frees whatever the first sending may have taken") {
    CHECK(rig.answer(Verb::kRelease).key == "a");
    CHECK(rig.answer(Verb::kRelease).key == "b");
    CHECK(rig.client.expect<Failed>().refusal == Refusal::kBusy);
  }
}

SCENARIO("An acquire of several names that is sent again keeps its place for a later name") {
  Rig rig;
  rig.hear();
  rig.run(1, again(rig.acquire({"a", "b", "c"}, 1h), 1));
  rig.answer(Verb::kAcquire);
  CHECK(rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued}).waits);
  CHECK(rig.sent.empty());
}

SCENARIO("An acquire that starts afresh keeps the id by which it can be sent again") {
  Rig rig;
  rig.hear();
  rig.run(1, rig.acquire({"a", "b"}, 1h));
  const store::Op first = rig.answer(Verb::kAcquire);
  rig.answer(Verb::kAcquire);
  rig.answer(Verb::kRenew, {.outcome = Outcome::kGone});
  rig.answer(Verb::kRenew);
  rig.answer(Verb::kUndo);
  rig.answer(Verb::kUndo);
  rig.pass(1s);
  CHECK(rig.answer(Verb::kAcquire).party.id == first.party.id);
}

SCENARIO("A waiter hears that a later stream has its place") {
  Rig rig;
  rig.hear();
  rig.run(1, rig.acquire({"a"}, 1h));
  rig.notify(Notice::kMoved, rig.answer(Verb::kAcquire, {.outcome = Outcome::kQueued}).serial);
  THEN("it asks no more, and so cannot be granted once the other is done") {
    rig.answer(Verb::kRelease, {.outcome = Outcome::kMoved});
    rig.pass(60s);
    CHECK(rig.sent.empty());
    CHECK(rig.is_idle());
  }
}

SCENARIO("A release by token finds nothing") {
  Rig rig;
  const bool repeated = GENERATE(false, true);
  rig.run(1, Free{.token = Token{.members = {{"a", 7}}}, .repeated = repeated});
  CHECK_FALSE(rig.answer(Verb::kRelease, {.outcome = Outcome::kGone}).owned);
  CHECK(rig.client.expect<Released>().was_held == repeated);
}

SCENARIO("An abandon for an id that has nothing gets no answer") {
  Rig rig;
  rig.run(1, Abandon{});
  CHECK_FALSE(rig.client.has_events());
  CHECK(rig.is_idle());
}

}  // namespace lockbroker::core
