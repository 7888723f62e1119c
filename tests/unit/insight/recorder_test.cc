#include "server/insight/recorder.h"

#include <catch2/catch.hpp>

namespace lockbroker::insight {
namespace {

using namespace std::chrono_literals;

TEST_CASE("Under load the busy names stand out among a million others, in bounded memory") {
  Tally tally;
  for (int i = 0; i < 1'000'000; ++i) {
    tally.add(std::to_string(i), 1);
    tally.add("hot", 1);
    if (i % 50'000 == 0) tally.pace();
  }
  const Tally::Sums sums = tally.sums();
  CHECK(sums.size() <= 1024);
  CHECK(sums.at("hot") == Approx(1'000'000).epsilon(0.3));
}

TEST_CASE("The busiest names are those of the last minute or two") {
  Recorder recorder;
  const Time start = Time() + 1h;
  recorder.tick(start);
  recorder.count_grant("old");
  recorder.tick(start + 1min);
  recorder.count_grant("new");
  recorder.count_grant("new");
  recorder.count_wait("old", 2s);

  Busiest busiest = recorder.busiest(start + 90s);
  REQUIRE(busiest.by_grants.size() == 2);
  CHECK(busiest.by_grants[0].key == "new");
  CHECK(busiest.by_grants[0].grants == 2);
  REQUIRE(busiest.by_waiting.size() == 1);
  CHECK(busiest.by_waiting[0].waited == 2s);
  CHECK(busiest.window == 90s);

  recorder.tick(start + 2min);
  busiest = recorder.busiest(start + 2min);
  CHECK(busiest.by_grants.size() == 1);
  CHECK(busiest.window == 1min);
}

TEST_CASE("Unwritten history is bounded, and slow holds leave room for losses") {
  Recorder recorder;
  for (int i = 0; i < 10'000; ++i) recorder.remember({.key = "slow"}, Time());
  recorder.remember({.key = "lost", .ending = Ending::kLost}, Time());
  CHECK(recorder.unwritten[Recorder::kSlow].size() == 512);
  REQUIRE(recorder.unwritten[Recorder::kLosses].size() == 1);
  CHECK(decode_past_hold(recorder.unwritten[Recorder::kLosses][0].record).key == "lost");
}

}  // namespace
}  // namespace lockbroker::insight
