#include "client/cpp/src/session.h"

#include <google/protobuf/text_format.h>

#include <catch2/catch.hpp>

namespace lockbroker::detail {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;
using Message = Command::Message;

constexpr const char* kGranted = "granted { token: 'token' valid_ms: 9000 }";
constexpr const char* kGrantedLong = "granted { token: 'token' valid_ms: 9000 grace_ms: 45000 }";
constexpr const char* kRenewed = "renewed { valid_ms: 9000 }";
constexpr const char* kReleased = "released { was_held: true }";

// A session on a welcomed stream, with the test as its link, its broker and its clock.
struct Scene {
  explicit Scene(bool traces = false) : session(now, traces) { welcome(); }

  void receive(int64_t id, const std::string& event, Millis age = 0ms) {
    v1::SessionResponse response;
    response.set_client_time_ms(to_wire(now - age));
    REQUIRE(google::protobuf::TextFormat::ParseFromString(event, response.add_events()));
    response.mutable_events(0)->set_id(id);
    session.tick(now);
    session.read(response, now);
  }

  void welcome() { receive(0, "welcome { heartbeat_ms: 1000 max_request_bytes: 4096 }"); }
  void cut(ErrorCode code = ErrorCode::kUnavailable) { session.broke({code, "broken"}, now); }

  CommandPtr ask(const LockOptions& options = {}, Message message = Message::kAcquire,
                 std::string name = "name") {
    auto command = std::make_shared<Command>(nullptr, message, std::move(name), options);
    session.ask(command, Callback<>(), now);
    return command;
  }

  CommandPtr hold(const std::string& grant = kGranted, Message message = Message::kAcquire) {
    CommandPtr command = ask({}, message);
    sent();
    receive(command->id, grant);
    REQUIRE(outcome().granted);
    return command;
  }

  void release(const CommandPtr& command) { session.release(command, 0ms, Callback<>(), now); }

  v1::SessionRequest all_sent() {
    v1::SessionRequest request;
    for (const CommandPtr& command : std::exchange(session.outbox, {})) {
      if (command->queued) command->write(request);
    }
    return request;
  }

  v1::SessionCommand sent() {
    const v1::SessionRequest request = all_sent();
    REQUIRE(request.commands_size() == 1);
    return request.commands(0);
  }

  // With the timer firing on time.
  void pass(Millis time) {
    const Time end = now + time;
    while (session.timer_at() <= end) session.tick(now = session.timer_at());
    now = end;
  }
  void stall(Millis time) { session.tick(now += time); }

  Outcome outcome() {
    const auto answers = std::exchange(session.news.for_callbacks, {});
    REQUIRE(answers.size() == 1);
    return answers.front().outcome;
  }
  ErrorCode failure() { return outcome().error.value().code(); }

  std::string warning() {
    REQUIRE(session.news.warnings.size() == 1);
    return std::exchange(session.news.warnings, {}).front();
  }

  Time now{1h};
  Session session;
};

}  // namespace

TEST_CASE_METHOD(Scene, "A hold lasts until its latest deadline, and is then abandoned") {
  const CommandPtr command = hold(GENERATE(kGranted, kGrantedLong));
  command->on_loss = std::stop_source();
  pass(3500ms);
  receive(command->id, kRenewed);
  receive(command->id, kRenewed, 2s);
  pass(8999ms);
  CHECK(command->valid(now));
  CHECK(session.news.empty());
  pass(1ms);
  CHECK_FALSE(command->valid(now));
  CHECK(session.news.losses.size() == 1);
  CHECK(warning() == "lost the lock name: no renewal came in time");
  CHECK(sent().has_abandon());
  CHECK(command.use_count() == 1);
}

TEST_CASE_METHOD(Scene, "A hold that runs into its max_hold names that cause") {
  hold("granted { valid_ms: 300 reaches_max_hold: true }");
  pass(300ms);
  CHECK_THAT(warning(), Contains("max_hold"));
}

TEST_CASE_METHOD(Scene, "Without grace, a renewal that is read after a stall revives nothing") {
  const CommandPtr command = hold();
  stall(9s);
  receive(command->id, kRenewed);
  CHECK(command->lost);
  CHECK_FALSE(command->valid(now));
}

TEST_CASE_METHOD(Scene, "With grace, a stalled hold is invalid until the broker has spoken") {
  const CommandPtr command = hold(kGrantedLong);
  now += 20s;
  CHECK_FALSE(command->valid(now));
  SECTION("a renewal confirms it") {
    receive(command->id, kRenewed);
    CHECK(command->valid(now));
    CHECK(session.news.empty());
  }
  SECTION("so does its release, even before the timer has fired") {
    release(command);
    receive(command->id, kReleased);
    CHECK_FALSE(outcome().error);
    CHECK(session.news.empty());
  }
  SECTION("a release that is not confirmed is a loss") {
    release(command);
    pass(5s);
    CHECK(failure() == ErrorCode::kLost);
  }
  SECTION("the broker has five seconds") {
    stall(0s);
    pass(4999ms);
    CHECK_FALSE(command->lost);
    pass(1ms);
    CHECK(command->lost);
  }
  SECTION("the grace has an end") {
    stall(34s);
    CHECK(command->lost);
  }
}

TEST_CASE_METHOD(Scene, "A grant that is read too late is asked for again") {
  const CommandPtr command = ask();
  const int generation = sent().generation();
  receive(command->id, kGranted, 9s);
  CHECK(session.news.empty());
  const v1::SessionCommand again = sent();
  CHECK(again.generation() == generation + 1);
  CHECK_FALSE(again.has_resume());
}

TEST_CASE_METHOD(Scene, "A hold is resumed on each new stream, whatever fails in between") {
  const CommandPtr command = hold();
  const Time deadline = now + 9s;
  for (int generation = 1; generation <= 2; ++generation) {
    cut();
    cut(ErrorCode::kDenied);
    pass(2s);
    welcome();
    const v1::SessionCommand again = sent();
    CHECK(again.acquire().name() == "name");
    CHECK(again.generation() == generation);
    CHECK(again.resume().token() == "token");
    CHECK(again.resume().deadline_ms() == to_wire(deadline));
  }
  CHECK(command->valid(now));
  CHECK(session.news.empty());
}

TEST_CASE_METHOD(Scene, "A release that overtakes a resume still names the hold") {
  const CommandPtr command = hold();
  cut();
  welcome();
  release(command);
  const v1::SessionCommand wire = sent();
  CHECK(wire.has_release());
  CHECK(wire.resume().token() == "token");
}

TEST_CASE_METHOD(Scene, "A fill is sent again with its value") {
  const CommandPtr command = hold(kGranted, Message::kGetOrLoad);
  session.fill(command, "value", Callback<>(), now);
  sent();
  cut();
  welcome();
  CHECK(sent().fill().value() == "value");
}

TEST_CASE_METHOD(Scene, "A wait goes on across streams, until no broker is there at its end") {
  const Time asked_at = now;
  ask({.wait = 5s});
  cut();
  pass(4s);
  cut();
  welcome();
  const v1::SessionCommand again = sent();
  CHECK(again.asked_at_ms() == to_wire(asked_at));
  CHECK(again.acquire().wait_ms() == 5000);
  pass(1s);
  cut();
  CHECK(session.news.empty());
  cut();
  CHECK(failure() == ErrorCode::kUnavailable);
}

TEST_CASE_METHOD(Scene, "A lasting error ends even an endless wait") {
  const ErrorCode code = GENERATE(ErrorCode::kDenied, ErrorCode::kInvalid, ErrorCode::kRefused);
  cut();
  ask();
  cut(code);
  CHECK(failure() == code);
}

TEST_CASE_METHOD(Scene, "A command that is cancelled before it is sent is never sent") {
  session.cancel(*ask(), now);
  CHECK(failure() == ErrorCode::kCancelled);
  CHECK(all_sent().commands().empty());
  CHECK(session.empty());
}

TEST_CASE_METHOD(Scene, "A grant that nobody waits for is freed, even on the next stream") {
  const CommandPtr command = ask({.wait = 0s});
  sent();
  SECTION("after a cancel") {
    session.cancel(*command, now);
    CHECK(failure() == ErrorCode::kCancelled);
    CHECK(sent().has_release());
    receive(command->id, kGranted);
    cut();
  }
  SECTION("after a wait that ended with no broker") {
    cut();
    cut();
    CHECK(failure() == ErrorCode::kUnavailable);
  }
  welcome();
  const v1::SessionRequest request = all_sent();
  REQUIRE(request.commands_size() == 2);
  CHECK(request.commands(0).has_acquire());
  CHECK(request.commands(1).has_release());
  receive(command->id, "released {}");
  CHECK(session.empty());
  CHECK(session.news.empty());
}

TEST_CASE_METHOD(Scene, "A value that is too large gives its turn back") {
  session.fill(hold(kGranted, Message::kGetOrLoad), std::string(4096, 'x'), Callback<>(), now);
  CHECK(failure() == ErrorCode::kInvalid);
  CHECK(sent().has_release());
}

TEST_CASE_METHOD(Scene, "An unconfirmed release is logged, and goes on for a minute") {
  const CommandPtr command = hold();
  cut();
  release(command);
  pass(5s);
  CHECK_FALSE(outcome().error);
  CHECK_THAT(warning(), Contains("release of name is not confirmed"));
  pass(54s);
  cut();
  CHECK_FALSE(session.empty());
  pass(1s);
  cut();
  CHECK(session.empty());
  CHECK(session.news.empty());
}

TEST_CASE_METHOD(Scene, "A release learns of a loss that crossed it") {
  const CommandPtr command = hold();
  release(command);
  receive(command->id, "lost { message: 'it was force-released' }");
  receive(command->id, "released {}");
  CHECK(failure() == ErrorCode::kLost);
  CHECK_THAT(warning(), Contains("force-released"));
}

TEST_CASE_METHOD(Scene, "A lost hold is released by token once it is let go, and logged once") {
  const CommandPtr command = hold();
  receive(command->id, "lost { message: 'gone' }");
  CHECK(session.outbox.empty());
  release(command);
  CHECK(failure() == ErrorCode::kLost);
  CHECK(sent().release().token() == "token");
  pass(5s);
  receive(command->id, "released {}");
  CHECK(warning() == "lost the lock name: gone");
  CHECK(session.empty());
}

TEST_CASE_METHOD(Scene, "A broker is silent after three heartbeats, however long a stall is") {
  stall(1h);
  pass(2999ms);
  CHECK_FALSE(session.broker_is_silent());
  pass(1ms);
  CHECK(session.broker_is_silent());
}

TEST_CASE_METHOD(Scene, "A closed session is empty within a release's wait") {
  release(hold());
  sent();
  ask({}, Message::kInvalidate);
  pass(1s);
  session.close(now);
  pass(3999ms);
  CHECK(session.news.empty());
  pass(1ms);
  CHECK(session.empty());
  CHECK(session.awaited() == 0);
}

TEST_CASE_METHOD(Scene, "No command is sent that would end the stream") {
  ask({}, Message::kAcquire, GENERATE(std::string("\xff"), std::string(4096, 'x')));
  CHECK(failure() == ErrorCode::kInvalid);
  CHECK(all_sent().commands().empty());
}

TEST_CASE("The hook hears of a grant and then of one end, with their times") {
  using Kind = LockEvent::Kind;
  Scene scene(true);
  const CommandPtr command = scene.ask();
  scene.sent();
  scene.pass(300ms);
  scene.receive(command->id, "granted { token: 'token' fence: 7 valid_ms: 9000 }");
  scene.pass(500ms);
  const bool lost = GENERATE(false, true);
  if (lost) scene.receive(command->id, "lost { message: 'forced' }");
  scene.release(command);
  scene.pass(100ms);
  scene.receive(command->id, kReleased);

  const std::vector<LockEvent>& events = scene.session.news.events;
  REQUIRE(events.size() == 2);
  CHECK(events[0].kind == Kind::kGranted);
  CHECK(events[1].kind == (lost ? Kind::kLost : Kind::kReleased));
  CHECK(events[1].fence == 7);
  CHECK(events[1].waited == 300ms);
  CHECK(events[1].held == 500ms);
  CHECK(events[1].cause.has_value() == lost);
}

TEST_CASE("The hook hears once of a cancelled wait, and never of a load") {
  Scene scene(true);
  scene.hold(kGranted, Message::kGetOrLoad);
  const CommandPtr command = scene.ask();
  scene.sent();
  scene.session.cancel(*command, scene.now + 200ms);
  scene.receive(command->id, kReleased);

  const std::vector<LockEvent>& events = scene.session.news.events;
  REQUIRE(events.size() == 1);
  CHECK(events[0].kind == LockEvent::Kind::kNotGranted);
  CHECK(events[0].waited == 200ms);
  CHECK(events[0].cause.value().code() == ErrorCode::kCancelled);
}

TEST_CASE("A put that has failed is not sent again, since it could undo a newer one") {
  Scene scene;
  scene.ask({.wait = 0ms}, Message::kPut);
  CHECK(scene.sent().has_put());
  scene.cut();
  scene.cut();
  CHECK(scene.failure() == ErrorCode::kUnavailable);
  scene.welcome();
  CHECK(scene.all_sent().commands().empty());
}

}  // namespace lockbroker::detail
