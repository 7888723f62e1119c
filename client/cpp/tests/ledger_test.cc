#include "client/cpp/src/ledger.h"

#include <catch2/catch.hpp>
#include <random>
#include <set>

#include "lockbroker/v1/broker.pb.h"

namespace lockbroker::detail {
namespace {

using namespace std::chrono_literals;

// A ledger on an open stream, with the test as its broker and its clock.
struct Scene {
  Scene() { ledger.stream_opened(); }

  CallPtr ask(const LockOptions& options = {}, std::string name = "name") {
    auto call = std::make_shared<Call>(nullptr, Call::Kind::kLock, std::move(name), options);
    ledger.ask(call, Callback<Hold>(), now);
    return call;
  }

  CallPtr hold() {
    CallPtr call = ask();
    sent();
    grant(*call, now);
    REQUIRE(outcome().granted);
    return call;
  }

  v1::SessionRequest sent() {
    v1::SessionRequest request;
    ledger.write(request, now);
    return request;
  }

  void receive(const Call& call, Time sent_at, const std::function<void(v1::SessionEvent&)>& fill) {
    v1::SessionResponse response;
    response.set_client_time_ms(sent_at.time_since_epoch() / 1ms);
    response.add_events()->set_id(call.id);
    fill(*response.mutable_events(0));
    ledger.read(response, now);
  }

  void grant(const Call& call, Time sent_at) {
    receive(call, sent_at, [](v1::SessionEvent& event) {
      event.mutable_granted()->set_token("token");
      event.mutable_granted()->set_valid_ms(9000);
    });
  }

  void renew(const Call& call) {
    receive(call, now,
            [](v1::SessionEvent& event) { event.mutable_renewed()->set_valid_ms(9000); });
  }

  void pass(Millis time) { ledger.run_timers(now += time); }

  void reconnect() {
    ledger.stream_ended(Error(ErrorCode::kUnavailable, "broken"), now);
    ledger.stream_opened();
  }

  Outcome outcome() {
    const auto answers = std::exchange(ledger.news().for_callbacks, {});
    REQUIRE(answers.size() == 1);
    return answers.front().outcome;
  }

  ErrorCode failure() { return outcome().error.value().code(); }

  Ledger ledger;
  Time now{1h};
};

}  // namespace

TEST_CASE_METHOD(Scene, "A hold lasts until its latest renewal runs out") {
  const CallPtr call = hold();
  call->lost = std::stop_source();
  pass(3s);
  renew(*call);
  pass(8999ms);
  CHECK(call->valid(now));
  CHECK(ledger.news().losses.empty());
  pass(1ms);
  CHECK_FALSE(call->valid(now));
  CHECK(ledger.news().losses.size() == 1);
  CHECK(sent().commands().empty());
}

TEST_CASE_METHOD(Scene, "A renewal that is read after the deadline revives nothing") {
  const CallPtr call = hold();
  now += 9s;
  renew(*call);
  CHECK(call->phase == Call::Phase::kLost);
}

TEST_CASE_METHOD(Scene, "A grant that is read too late is released, and never handed out") {
  const CallPtr call = ask();
  sent();
  grant(*call, std::exchange(now, now + 9s));
  CHECK(failure() == ErrorCode::kLost);
  CHECK(sent().commands().at(0).has_release());
}

TEST_CASE_METHOD(Scene, "A cancelled call leaves nothing behind") {
  const CallPtr call = ask();
  SECTION("before it is sent") {
    ledger.cancel(*call);
    CHECK(sent().commands().empty());
    CHECK_FALSE(ledger.has_calls());
  }
  SECTION("when its grant is on the way, and the stream then breaks") {
    sent();
    ledger.cancel(*call);
    CHECK(sent().commands().at(0).has_release());
    grant(*call, now);
    reconnect();
    CHECK(sent().commands().at(0).release().token() == "token");
  }
  CHECK(failure() == ErrorCode::kCancelled);
}

TEST_CASE_METHOD(Scene, "After a break, a hold is released by token, once it is let go") {
  const CallPtr call = hold();
  reconnect();
  CHECK(sent().commands().empty());
  ledger.release(call, 0ms, Callback<>(), now);
  CHECK(failure() == ErrorCode::kLost);
  CHECK(sent().commands().at(0).release().token() == "token");
}

TEST_CASE_METHOD(Scene, "A wait goes on across streams, for the time that is left") {
  const CallPtr call = ask({.wait = 5s});
  sent();
  pass(2s);
  reconnect();
  CHECK(sent().commands().at(0).acquire().wait_ms() == 3000);
  pass(3s);
  CHECK(ledger.news().empty());
  pass(4s);
  CHECK(failure() == ErrorCode::kUnavailable);
  CHECK(sent().commands().at(0).has_release());
}

TEST_CASE_METHOD(Scene, "No request is too large for gRPC, or unreadable") {
  ask({}, GENERATE(std::string("\xff"), std::string(5 << 20, 'x')));
  CHECK(failure() == ErrorCode::kInvalid);
  for (int n = 0; n < 3; ++n) ask({}, std::string(3 << 19, 'x'));
  CHECK(sent().commands_size() == 2);
  CHECK(sent().commands_size() == 1);
}

TEST_CASE("Timers agree with a sorted set") {
  std::vector<std::unique_ptr<Call>> calls(100);
  for (auto& call : calls)
    call = std::make_unique<Call>(nullptr, Call::Kind::kLock, "", LockOptions{});
  std::mt19937 random(1);
  Timers timers;
  std::set<std::pair<Time, Call*>> expected{{Time::max(), nullptr}};
  for (int step = 0; step < 5000; ++step) {
    Call& call = *calls[random() % calls.size()];
    expected.erase({call.wait_ends, &call});
    if (random() % 3 == 0) {
      timers.clear(call);
    } else {
      call.wait_ends = Time(Millis(random() % 1000));
      timers.set(call, call.wait_ends);
      expected.emplace(call.wait_ends, &call);
    }
    REQUIRE(timers.next() == expected.begin()->first);
  }
}

}  // namespace lockbroker::detail
