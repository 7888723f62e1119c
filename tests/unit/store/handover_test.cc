#include "server/store/handover.h"

#include <absl/strings/str_replace.h>

#include <catch2/catch.hpp>

namespace lockbroker::store {
namespace {

const std::string kShared =
    "master_replid:new\r\nmaster_replid2:old\r\nsecond_repl_offset:500\r\n"
    "server_time_usec:7000000\r\nevicted_keys:0\r\n";
const std::string kMaster = "run_id:second\r\nrole:master\r\n" + kShared;
const std::string kWitness = "run_id:first\r\nrole:slave\r\n" + kShared;

bool proves(const std::string& witness) {
  return proves_handover("first old 0", MasterInfo(kMaster), MasterInfo(witness), Millis(250));
}

TEST_CASE("The old master proves a failover whole if it stopped where the new one began") {
  CHECK(proves(kWitness));
}

TEST_CASE("Nothing less does") {
  const auto [what, from, to] = GENERATE(table<const char*, const char*, const char*>({
      {"another replica, or the old master restarted", "run_id:first", "run_id:third"},
      {"it is still a master", "role:slave", "role:master"},
      {"it took writes for longer", "offset:500", "offset:530"},
      {"it had to copy all the data", "replid2:old", "replid2:0000"},
      {"it follows another master", "replid:new", "replid:other"},
      {"it had evicted keys unnoticed", "keys:0", "keys:3"},
      {"its clock is another", "usec:7000000", "usec:9000000"},
  }));
  INFO(what);
  CHECK_FALSE(proves(absl::StrReplaceAll(kWitness, {{from, to}})));
}

}  // namespace
}  // namespace lockbroker::store
