#include "server/redis/protocol.h"

#include <catch2/catch.hpp>
#include <string>

#include "server/redis/endpoint.h"
#include "server/redis/slot.h"
#include "tests/unit/redis/replies.h"

namespace lockbroker::redis {
namespace {

using namespace std::literals;
using Catch::Contains;

TEST_CASE("Words of any bytes and length are framed whole") {
  Request request;
  request.add({"SET", "a\r\n\0b"sv, ""});
  CHECK(request.wire == "*3\r\n$3\r\nSET\r\n$5\r\na\r\n\0b\r\n$0\r\n\r\n"sv);

  const std::string word(GENERATE(9U, 10U, 99U, 100U, 1'000'000U), 'x');
  request.add({word});
  const Response parsed = response_of(request.wire);
  CHECK(request.commands == 2);
  REQUIRE(parsed.replies.size() == 2);
  CHECK(parsed[1][0].text() == word);
}

TEST_CASE("A reply read as what it is not is empty") {
  const Response response = response_of("*3\r\n:7\r\n$-1\r\n+OK\r\n-ERR no\r\n");
  CHECK(response[0][0].integer() == 7);
  CHECK(response[0][0].text().empty());
  CHECK(response[0][1].is_nil());
  CHECK(response[0][2].integer() == 0);
  CHECK(response[0][9][9].is_nil());
  CHECK(response[1].is_error());
  CHECK(response[1].size() == 0);
}

TEST_CASE("An INFO field is matched by its whole name") {
  const auto info = "role:master\r\nmaster_replid2:b\r\nmaster_replid:a\r\nempty:\r\nlast:z"sv;
  CHECK(info_field(info, "role") == "master");
  CHECK(info_field(info, "master_replid") == "a");
  CHECK(info_field(info, "last") == "z");
  CHECK(info_field(info, "empty").empty());
  CHECK(info_field(info, "replid").empty());
}

TEST_CASE("Slots follow Redis's hash tag rule") {
  CHECK(slot_of("123456789") == 0x31C3);
  CHECK(slot_of("foo") == 12182);
  CHECK(slot_of("a{foo}b{bar}") == slot_of("foo"));
  CHECK(slot_of("a{{foo}}") == slot_of("{foo"));
  CHECK(slot_of("{}{foo}") != slot_of("foo"));
}

TEST_CASE("Every slot has a tag, and stored keys rely on which") {
  Slot slot = 0;
  while (slot < kSlots && slot_of(tag_of(slot)) == slot) ++slot;
  CHECK(slot == kSlots);
  CHECK(tag_of(0) == "05cc");
  CHECK(tag_of(kSlots - 1) == "01k0");
}

TEST_CASE("Addresses are read and written, IPv6 too") {
  CHECK(to_text(parse_address("::1:7000").value()) == "[::1]:7000");
  CHECK(to_text(parse_address("redis.local:1").value()) == "redis.local:1");
  CHECK_FALSE(parse_address(GENERATE("host", "host:", "host:70000", "host:1x")));
}

std::string refusal(const Endpoint& endpoint, std::string_view wire) {
  Handshake handshake(endpoint);
  const Response response = response_of(wire);
  std::string why;
  for (size_t i = 0; i < response.replies.size() && why.empty(); ++i) {
    why = handshake.take(response[i]);
  }
  return why;
}

TEST_CASE("A refused login is explained without the password") {
  const Endpoint endpoint{.login = {.password = "hunter2"}};
  CHECK_THAT(refusal(endpoint, "-ERR AUTH <password> called without any password configured\r\n"),
             Contains("the server has none"));
  CHECK_THAT(refusal(endpoint, "-WRONGPASS invalid username-password pair\r\n"),
             Contains("refused the user name or password"));
  CHECK_THAT(
      refusal(endpoint, "-ERR unknown command 'AUTH', with args beginning with: 'hunter2'\r\n"),
      Contains("unknown command") && !Contains("hunter2"));
  CHECK_THAT(refusal({}, "-NOAUTH Authentication required.\r\n"), Contains("none is configured"));
}

TEST_CASE("A handshake can do without a client name, but not without INFO") {
  const Endpoint endpoint;
  Handshake handshake(endpoint);
  const Response response =
      response_of("-NOPERM\r\n$33\r\nredis_version:7.0.1\r\nrun_id:abc\r\n\r\n");
  CHECK(handshake.take(response[0]).empty());
  CHECK(handshake.take(response[1]).empty());
  CHECK(handshake.done());
  CHECK(handshake.run_id() == "abc");
  CHECK(handshake.major_version() == 7);
  CHECK_THAT(refusal(endpoint, "+OK\r\n-NOPERM\r\n"), Contains("refused INFO"));
}

TEST_CASE("Backoff grows up to the poll period, and starts over after a success") {
  Backoff backoff(100ms);
  for (int attempt = 0; attempt < 100; ++attempt) backoff.fail(Time{});
  CHECK(backoff.retry_at() >= Time{50ms});
  CHECK(backoff.retry_at() <= Time{100ms});
  backoff.succeed();
  CHECK_FALSE(backoff.failing());
  backoff.fail(Time{});
  CHECK(backoff.retry_at() <= Time{10ms});
}

}  // namespace
}  // namespace lockbroker::redis
