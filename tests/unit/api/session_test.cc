#include "server/api/session.h"

#include <set>

#include "tests/unit/core/rig.h"

namespace lockbroker::api {
namespace {

using namespace std::chrono_literals;
using store::Verb;

constexpr std::string_view kKey = "sixteen bytes ok";
constexpr int64_t kClientNow = 5'000'000;

struct Fixture : core::Rig {
  std::optional<std::string_view> send(const std::vector<v1::SessionCommand>& commands) {
    v1::SessionRequest request;
    request.set_client_time_ms(kClientNow);
    for (const auto& command : commands) *request.add_commands() = command;
    return session.receive(request.SerializeAsString(), now);
  }

  v1::SessionResponse response() {
    REQUIRE(client.has_events());
    v1::SessionResponse response;
    session.respond(response, Time::max(), now);
    return response;
  }

  v1::Welcome greet() {
    send({greeting(kKey)});
    return response().events(0).welcome();
  }

  static v1::SessionCommand greeting(std::string_view key) {
    v1::SessionCommand command;
    command.mutable_greeting()->set_session_key(std::string(key));
    return command;
  }

  static v1::SessionCommand acquire_of(const char* name, int32_t wait_ms = 0) {
    v1::SessionCommand command;
    command.set_id(1);
    command.mutable_acquire()->set_name(name);
    command.mutable_acquire()->set_wait_ms(wait_ms);
    return command;
  }

  static v1::SessionCommand resume_of(const char* name, int64_t deadline_ms) {
    v1::SessionCommand command = acquire_of(name);
    command.set_generation(1);
    const core::Members members{{"a", 7}};
    command.mutable_resume()->set_token(encode_token(core::Token::Kind::kHold, {}, 0, members));
    command.mutable_resume()->set_deadline_ms(deadline_ms);
    return command;
  }

  Session session{settings(), broker(), client};
};

TEST_CASE("Hold ids depend on both the key and the command, and on nothing else") {
  std::set<store::Id> ids;
  for (const std::string_view key : {kKey, std::string_view("sixteen bytes no")}) {
    for (const int64_t id : {int64_t{0}, int64_t{1}, int64_t{-1}, int64_t{1} << 32}) {
      CHECK(HoldIds(key).of(id) == HoldIds(key).of(id));
      CHECK(ids.insert(HoldIds(key).of(id)).second);
    }
  }
}

TEST_CASE_METHOD(Fixture, "A greeting is answered with the lease, the heartbeat and the limits") {
  const v1::Welcome welcome = greet();
  CHECK(welcome.lease_ms() == 10'000);
  CHECK(welcome.heartbeat_ms() == 1000);
  CHECK(welcome.max_commands() == 65'536);
  CHECK(welcome.max_request_bytes() == 16 << 20);
}

TEST_CASE_METHOD(Fixture, "A key of another size ends the stream") {
  CHECK(send({greeting(GENERATE("", "seventeen bytes !"))}).has_value());
  CHECK_FALSE(client.resumable);
}

TEST_CASE_METHOD(Fixture, "A greeting that is not the first command fails alone") {
  send({acquire_of("a")});
  CHECK_FALSE(send({greeting(kKey)}).has_value());
  CHECK_THAT(response().events(0).failed().message(), Catch::Contains("first command"));
  CHECK_FALSE(client.resumable);
}

TEST_CASE_METHOD(Fixture, "A heartbeat is answered only after a greeting, and by one response") {
  send({});
  CHECK_FALSE(client.has_events());
  greet();
  for (int beat = 0; beat < 3; ++beat) send({});
  CHECK(response().events().empty());
  CHECK_FALSE(client.has_events());
}

TEST_CASE_METHOD(Fixture, "A wait is counted from when the caller asked") {
  greet();
  v1::SessionCommand command = acquire_of("a", 5000);
  const auto [asked_at, waits] = GENERATE(table<int64_t, bool>({{0, true},
                                                                {kClientNow - 4999, true},
                                                                {kClientNow - 5000, false},
                                                                {INT64_MIN, false},
                                                                {INT64_MAX, true}}));
  command.set_asked_at_ms(asked_at);
  send({command});
  const store::Op op = answer(Verb::kAcquire);
  CHECK(op.waits == waits);
  CHECK(op.party.id == HoldIds(kKey).of(1));
}

TEST_CASE_METHOD(Fixture, "A resumed hold's deadline is counted from the welcome") {
  greet();
  const auto [delay, restorable] = GENERATE(table<Millis, bool>({{1999ms, true}, {2000ms, false}}));
  pass(delay);
  send({resume_of("a", kClientNow + 2000)});
  CHECK(answer(Verb::kResume).restorable == restorable);
}

TEST_CASE_METHOD(Fixture, "A resume that did not await the welcome restores nothing") {
  send({greeting(kKey), resume_of("a", kClientNow + 2000)});
  CHECK_FALSE(answer(Verb::kResume).restorable);
}

TEST_CASE_METHOD(Fixture, "A token for other names resumes nothing") {
  greet();
  send({resume_of("b", kClientNow + 2000)});
  CHECK_THAT(response().events(0).failed().message(), Catch::Contains("resume.token"));
  CHECK(sent.empty());
}

}  // namespace
}  // namespace lockbroker::api
