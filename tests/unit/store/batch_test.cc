#include <catch2/catch.hpp>

#include "server/store/ids.h"
#include "tests/unit/store/model_redis.h"

namespace lockbroker::store {
namespace {

TEST_CASE("A waiter's acquire finds the lock free if the release is later in the same batch") {
  model::ClockedRedis redis;
  const Layout layout(0, "broker");
  std::array<Outcome, 3> outcomes{};
  const auto acquire = [&](Serial serial, Mode mode) {
    return Op{.verb = Verb::kAcquire,
              .waits = true,
              .owned = true,
              .serial = serial,
              .party = {.id = random_id(), .mode = mode},
              .lease = Millis(10'000),
              .key = "name",
              .done = [&, serial](const Result& result) { outcomes.at(serial) = result.outcome; }};
  };
  Op writer = acquire(0, Mode::kExclusive);
  Op first = acquire(1, Mode::kShared);
  Op second = acquire(2, Mode::kShared);
  redis.run(layout, {writer, first, second}, 10);
  REQUIRE(outcomes == std::array{Outcome::kDone, Outcome::kQueued, Outcome::kQueued});

  writer.verb = Verb::kRelease;
  first.has_place = second.has_place = true;
  CHECK(redis.run(layout, {first, writer, second}, 10).empty());
  CHECK(outcomes == std::array{Outcome::kDone, Outcome::kDone, Outcome::kDone});
}

TEST_CASE("A later stream takes a hold over, and the earlier one can neither renew nor free it") {
  model::ClockedRedis redis;
  const Layout old_broker(0, "old");
  const Layout new_broker(0, "new");
  Result last;
  const auto as = [&](Verb verb, Op op) {
    op.verb = verb;
    return std::vector{op};
  };
  Op first{.owned = true,
           .serial = 1,
           .party = {.id = random_id(), .watched = true},
           .lease = Millis(10'000),
           .key = "name",
           .label = GENERATE("", "job"),
           .done = [&](const Result& result) { last = result; }};
  redis.run(old_broker, as(Verb::kAcquire, first), 10);
  first.fence = last.fence;
  Op second = first;
  second.generation = 1;

  const Verb moves = GENERATE(Verb::kResume, Verb::kAcquire);
  CHECK(redis.run(new_broker, as(moves, second), 10).front() == static_cast<char>(Notice::kMoved));
  CHECK(last.outcome == Outcome::kDone);
  CHECK(last.fence == first.fence);
  for (const Verb verb : {Verb::kRenew, Verb::kRelease, Verb::kUndo, Verb::kResume}) {
    redis.run(old_broker, as(verb, first), 10);
    CHECK(last.outcome == Outcome::kMoved);
  }
  redis.run(new_broker, as(Verb::kInspect, second), 10);
  CHECK(last.view->holders.at(0).broker == "new");
  CHECK(last.view->holders.at(0).label == first.label);

  redis.run(new_broker, as(Verb::kRelease, second), 10);
  CHECK(last.outcome == Outcome::kDone);
  ++second.generation;
  redis.run(new_broker, as(Verb::kResume, second), 10);
  CHECK(last.outcome == Outcome::kGone);
}

}  // namespace
}  // namespace lockbroker::store
