#include "server/redis/sentinel_votes.h"

#include <catch2/catch.hpp>
#include <string>

#include "tests/unit/redis/replies.h"

namespace lockbroker::redis {
namespace {

using namespace std::chrono_literals;

const config::Address kOld{"old", 6379};
const config::Address kNew{"new", 6379};
const config::Address kService{"service", 26379};

config::Address at(char id) { return {std::string(1, id), 26379}; }

// Sentinel `id`, which knows those in `all`, names `master`.
SentinelAnswer says(char id, const config::Address& master, std::string_view all = "abc") {
  SentinelAnswer answer{.id = std::string(1, id), .master = master};
  for (const char peer : all) {
    if (peer != id) answer.peers.push_back({std::string(1, peer), at(peer)});
  }
  return answer;
}

SCENARIO("A master is named by a majority of the Sentinels") {
  SentinelVotes votes({at('a'), at('b'), at('c')});
  votes.record(at('a'), says('a', kOld), Time{1s});
  CHECK_FALSE(votes.verdict());
  votes.record(at('b'), says('b', kOld), Time{2s});
  CHECK(votes.verdict().value().named_at == Time{1s});

  WHEN("only one goes on answering") {
    votes.record(at('b'), says('b', kOld), Time{9s});
    THEN("the time stands still") { CHECK(votes.verdict().value().named_at == Time{1s}); }
  }
  WHEN("a poll fails") {
    votes.withdraw(at('a'));
    THEN("that vote is gone") { CHECK_FALSE(votes.verdict()); }
  }
  WHEN("they name it again after failovers") {
    SentinelAnswer later = says('b', kOld);
    later.epoch = "2";
    votes.record(at('b'), later, Time{3s});
    THEN("a vote from before does not count with one from after") { CHECK_FALSE(votes.verdict()); }
  }
  WHEN("two name another") {
    votes.record(at('b'), says('b', kNew), Time{3s});
    CHECK_FALSE(votes.verdict());
    votes.record(at('c'), says('c', kNew), Time{3s});
    THEN("it is the master") { CHECK(votes.verdict().value().master == kNew); }
  }
}

TEST_CASE("One configured address leads to the rest, and a Sentinel counts once under two names") {
  SentinelVotes votes({kService});
  votes.record(kService, says('a', kOld), Time{1s});
  CHECK(votes.sources() == std::vector{kService, at('b'), at('c')});
  votes.record(kService, says('b', kOld), Time{1s});
  votes.record(at('b'), says('b', kOld), Time{1s});
  CHECK(votes.voters() == 3);
  CHECK_FALSE(votes.verdict());
  votes.record(at('a'), says('a', kOld), Time{1s});
  CHECK(votes.verdict());
}

TEST_CASE("Configured Sentinels count even if the one that answers knows of no others") {
  SentinelVotes votes({at('a'), at('b'), at('c')});
  votes.record(at('a'), says('a', kOld, "a"), Time{1s});
  CHECK_FALSE(votes.verdict());
}

TEST_CASE("Sentinels that were removed stop counting, but not at once") {
  SentinelVotes votes({at('a')});
  votes.record(at('a'), says('a', kOld), Time{0s});
  votes.record(at('a'), says('a', kOld, "a"), Time{1s});
  CHECK_FALSE(votes.verdict());
  votes.record(at('a'), says('a', kOld, "a"), Time{1s} + SentinelVotes::kForgetAfter);
  CHECK(votes.verdict());
  CHECK(votes.sources() == std::vector{at('a')});
}

TEST_CASE("A Sentinel that comes back with a new id replaces its old self") {
  SentinelVotes votes({at('a')});
  SentinelAnswer answer = says('a', kOld);
  votes.record(at('a'), answer, Time{0s});
  answer.peers[0].id = "reborn";
  votes.record(at('a'), answer, Time{1s});
  CHECK(votes.voters() == 3);
}

TEST_CASE("Sentinels too old to tell their ids are known by what their peers say") {
  SentinelVotes votes({kService});
  for (const auto& [source, id] : {std::pair(kService, 'a'), {at('b'), 'b'}, {at('c'), 'c'}}) {
    CHECK_FALSE(votes.verdict());
    SentinelAnswer answer = says(id, kOld);
    answer.id.clear();
    votes.record(source, answer, Time{1s});
  }
  CHECK(votes.verdict());
}

TEST_CASE("A Sentinel's replies are parsed") {
  const auto answer = parse_sentinel_answer(
      response_of("*2\r\n+::1\r\n+6379\r\n"
                  "*1\r\n*6\r\n+ip\r\n+b\r\n+port\r\n+26379\r\n+runid\r\n+id-b\r\n"
                  "+id-a\r\n"
                  "*2\r\n+config-epoch\r\n+7\r\n"));
  REQUIRE(answer);
  CHECK(answer->epoch == "7");
  CHECK(answer->id == "id-a");
  CHECK(answer->master == config::Address{"::1", 6379});
  CHECK(answer->peers.at(0).id == "id-b");
  CHECK(answer->peers.at(0).address == at('b'));
  CHECK_FALSE(parse_sentinel_answer(
      response_of("*-1\r\n-ERR No such master\r\n+id-a\r\n-ERR No such master\r\n")));
}

}  // namespace
}  // namespace lockbroker::redis
