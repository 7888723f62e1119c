#include "server/store/recent_invalidations.h"

#include <catch2/catch.hpp>

namespace lockbroker::store {
namespace {

using namespace std::chrono_literals;

TEST_CASE("invalidations are remembered for a minute, and through an outage") {
  const Time start = Clock::now();
  RecentInvalidations recent;
  recent.add({"early", false, start});
  recent.add({"late", false, start + 30s});
  const auto fail_for = [&](std::chrono::seconds span) {
    for (auto passed = 0s; passed <= span; ++passed) recent.note_outage(start + 70s + passed);
    return start + 70s + span;
  };

  SECTION("without an outage") {
    CHECK(recent.at(start + 70s).size() == 1);
    CHECK(recent.at(start + 91s).empty());
  }
  SECTION("until a minute after the outage") {
    const Time end = fail_for(5min);
    CHECK(recent.at(end + 59s).size() == 1);
    CHECK(recent.at(end + 61s).empty());
  }
  SECTION("but not through one that has no end") { CHECK(recent.at(fail_for(11min)).empty()); }
}

}  // namespace
}  // namespace lockbroker::store
