#include "server/store/redis_clock.h"

#include <catch2/catch.hpp>
#include <random>

namespace lockbroker::store {
namespace {

// A server whose clock the test can step, read over a network with a jittery delay.
struct Server {
  bool read(Millis trip = Millis(2)) {
    const Time sent = now;
    const auto there = Millis(random() % (trip.count() + 1));
    now += trip;
    const Duration reading = (sent + there).time_since_epoch() + offset;
    return clock.note(std::chrono::floor<Millis>(reading).count(), sent, now);
  }

  RedisClock clock;
  Time now{std::chrono::hours(1)};
  Duration offset = std::chrono::years(57);
  std::minstd_rand random{2027};
};

TEST_CASE("Neither delay nor a time daemon's slewing is taken for a step") {
  Server server;
  const int slew_in_thousand = GENERATE(-40, 0, 40);
  for (int i = 0; i < 10'000; ++i) {
    const Duration pause = Millis(server.random() % 1000);
    server.now += pause;
    server.offset += pause * slew_in_thousand / 1000;
    REQUIRE_FALSE(server.read(Millis(server.random() % 50 == 0 ? 3000 : 2)));
  }
}

TEST_CASE("A step either way is reported once") {
  Server server;
  server.read();
  server.now += Millis(1000);
  server.offset += Millis(GENERATE(-3'600'000, -100, 100, 15'000));
  CHECK(server.read());
  CHECK_FALSE(server.read());
}

TEST_CASE("Small steps add up") {
  Server server;
  server.read();
  int steps = 0;
  for (bool noticed = false; !noticed && steps < 100; ++steps) {
    server.offset += Millis(10);
    noticed = server.read();
  }
  CHECK(steps <= 4);
}

TEST_CASE("A reading that was asked for before a step does not count as another") {
  Server server;
  server.read();
  const Time early = server.now;
  const int64_t old_reading = server.clock.latest(early);
  server.now += Millis(1);
  server.offset += Millis(15'000);
  REQUIRE(server.read());
  CHECK_FALSE(server.clock.note(old_reading, early, server.now));
}

}  // namespace
}  // namespace lockbroker::store
