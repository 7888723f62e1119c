#include "server/redis/cluster_votes.h"

#include <catch2/catch.hpp>
#include <string>

namespace lockbroker::redis {
namespace {

using namespace std::chrono_literals;

// r is a's replica, and then takes its place.
constexpr std::string_view kBefore =
    "a 10.0.0.1:1@2 master - 0 0 1 connected 0-99\n"
    "b 10.0.0.2:1@2 master - 0 0 2 connected 100-199\n"
    "c 10.0.0.3:1@2 master - 0 0 3 connected 200-16383\n"
    "r 10.0.0.4:1@2 slave a 0 0 1 connected\n";
constexpr std::string_view kAfter =
    "a 10.0.0.1:1@2 master,fail - 0 0 1 disconnected\n"
    "b 10.0.0.2:1@2 master - 0 0 2 connected 100-199\n"
    "c 10.0.0.3:1@2 master - 0 0 3 connected 200-16383\n"
    "r 10.0.0.4:1@2 master - 0 0 4 connected 0-99\n";

// Each of the nodes in `ids` answers with `text`, as seen by itself.
void answer(ClusterVotes& votes, std::string_view ids, std::string_view text, Duration sent) {
  for (const char id : ids) {
    std::string own(text);
    const size_t line = ("\n" + own).find(std::string("\n") + id);
    own.insert(own.find("@2 ", line) + 3, "myself,");
    votes.record(std::string(1, id), parse_cluster_nodes(own, "asked").value(), Time{sent});
  }
}

TEST_CASE("CLUSTER NODES is parsed") {
  const auto view = parse_cluster_nodes(
      "b ::1:7001@17001 master - 0 0 2 connected 5 7-9 [10->-c]\n"
      "c 10.0.0.3:7002@17002,c.example,shard-id=x slave b 0 0 2 disconnected\n"
      "d :0@0 master,noaddr - 0 0 0 disconnected\r\n"
      "z :7000@17000,,tls-port=0 myself,master - 0 0 1 connected\n",
      "asked");
  REQUIRE(view.value().size() == 4);
  CHECK((*view)[0].address == config::Address{"asked", 7000});
  CHECK((*view)[1].address == config::Address{"::1", 7001});
  CHECK((*view)[1].slots == std::vector<SlotRange>{{5, 5}, {7, 9}});
  CHECK((*view)[2].address == config::Address{"c.example", 7002});
  CHECK((*view)[2].ip == "10.0.0.3");
  CHECK_FALSE((*view)[2].master);
  CHECK((*view)[3].address.port == 0);
}

TEST_CASE("Malformed CLUSTER NODES is refused whole") {
  CHECK_FALSE(parse_cluster_nodes(
      GENERATE("", "ERR This instance has cluster support disabled",
               "a h:1@2 master - 0 0 1 connected 0", "a h:1@2 myself,master - 0 0 x connected",
               "a h:1@2 myself,master - 0 0 1 connected 0-16384",
               "a h:1@2 myself,master - 0 0 1 connected 9-1"),
      "asked"));
}

TEST_CASE("Redirects are parsed") {
  const Redirect moved = parse_redirect("MOVED 3999 ::1:6381").value();
  CHECK(moved.moved);
  CHECK(moved.slot == 3999);
  CHECK(moved.target == config::Address{"::1", 6381});
  CHECK_FALSE(parse_redirect("ASK 1 h:1").value().moved);
  CHECK(parse_redirect(GENERATE("MOVED 1 :1", "MOVED 1 ?:1")).value().target.host.empty());
  CHECK_FALSE(parse_redirect("MOVED 16384 h:1"));
  CHECK_FALSE(parse_redirect("TRYAGAIN 1 h:1"));
}

SCENARIO("A Cluster's master is named by a majority of its masters") {
  ClusterVotes votes;
  answer(votes, "ar", kBefore, 1s);
  CHECK(votes.voters() == 3);
  CHECK_FALSE(votes.has_quorum());
  CHECK_FALSE(votes.named_at("a"));
  answer(votes, "bc", kBefore, 2s);
  CHECK(votes.named_at("a") == Time{2s});
  CHECK_FALSE(votes.named_at("r"));

  WHEN("a is cut off, and only it still answers") {
    answer(votes, "a", kBefore, 9s);
    THEN("its time stands still") { CHECK(votes.named_at("a") == Time{2s}); }
  }
  WHEN("a thaws after r has taken its place, and still claims its slots") {
    answer(votes, "bc", kAfter, 3s);
    answer(votes, "a", kBefore, 4s);
    THEN("it has no slot and is not named") {
      CHECK(votes.nodes().at("a").slots.empty());
      CHECK_FALSE(votes.named_at("a"));
      CHECK(votes.named_at("r") == Time{3s});
    }
  }
  WHEN("r takes over with only c's knowledge, so that a and b may still agree on a") {
    votes.withdraw("a");
    votes.withdraw("b");
    answer(votes, "rc", kAfter, 3s);
    THEN("r is not named until b has heard too, and needs only a majority from then on") {
      CHECK_FALSE(votes.named_at("r"));
      answer(votes, "b", kAfter, 4s);
      CHECK(votes.named_at("r") == Time{3s});
      votes.withdraw("b");
      CHECK(votes.named_at("r") == Time{3s});
    }
  }
  WHEN("no node answers any more") {
    for (const char* id : {"a", "b", "c", "r"}) votes.withdraw(id);
    THEN("none is named, but all are remembered") {
      CHECK_FALSE(votes.named_at("a"));
      CHECK(votes.nodes().size() == 4);
    }
  }
}

TEST_CASE("A moved slot belongs to the claim with the highest epoch") {
  ClusterVotes votes;
  answer(votes, "ac", kBefore, 1s);
  std::string moved(kBefore);
  moved.replace(moved.find("2 connected"), 11, "5 connected 50");
  answer(votes, "b", moved, 1s);
  CHECK(votes.nodes().at("a").slots == std::vector<SlotRange>{{0, 49}, {51, 99}});
  CHECK(votes.nodes().at("b").slots == std::vector<SlotRange>{{50, 50}, {100, 199}});
}

TEST_CASE("A node's address is taken from a peer that is connected to it") {
  ClusterVotes votes;
  std::string stale(kBefore);
  stale.replace(stale.find("10.0.0.1"), 8, "10.9.9.9");
  answer(votes, "a", stale, 1s);
  answer(votes, "b", kBefore, 1s);
  CHECK(votes.nodes().at("a").address.host == "10.0.0.1");
}

}  // namespace
}  // namespace lockbroker::redis
