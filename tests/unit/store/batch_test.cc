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
  writer.lease = Millis(0);
  first.queued = second.queued = true;
  CHECK(redis.run(layout, {first, writer, second}, 10).empty());
  CHECK(outcomes == std::array{Outcome::kDone, Outcome::kDone, Outcome::kDone});
}

}  // namespace
}  // namespace lockbroker::store
