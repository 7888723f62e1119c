#pragma once

#include <fmt/format.h>

#include <catch2/catch.hpp>
#include <cstdlib>
#include <map>

#include "tests/unit/store/model_redis.h"

namespace lockbroker::store::model {

// How often each kind of event has happened.
using Tally = std::map<std::string, uint64_t>;

// Runs the seeds from 1 to `usual`, which must bring each of `events` at least `least` times.
// MODEL_SEEDS=FIRST-LAST runs those instead, and prints the tally.
template <class History>
void run_seeds(unsigned usual, std::initializer_list<const char*> events, uint64_t least) {
  const char* chosen = std::getenv("MODEL_SEEDS");
  const std::string seeds = chosen != nullptr ? chosen : fmt::format("1-{}", usual);
  const unsigned long last = std::stoul(seeds.substr(seeds.find('-') + 1));
  ClockedRedis redis;
  Tally tally;
  for (unsigned seed = std::stoul(seeds); seed <= last; ++seed) History(redis, seed, tally).run();

  if (chosen != nullptr) {
    for (const auto& [event, count] : tally) fmt::print("{:>9} {}\n", count, event);
    return;
  }
  for (const char* event : events) {
    INFO(event);
    CHECK(tally[event] >= least);
  }
}

}  // namespace lockbroker::store::model
