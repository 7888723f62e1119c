// What only C++ has: callbacks, scopes and threads. These need the broker at LOCKBROKER_ADDRESS,
// so they are hidden, and run by tests/integration/test_inventory.py.

#include <lockbroker/client.h>

#include <atomic>
#include <catch2/catch.hpp>
#include <future>
#include <latch>
#include <random>
#include <thread>

namespace lockbroker {
namespace {

using namespace std::chrono_literals;

// Starts an asynchronous call and waits for its callback.
template <class T>
Result<T> result_of(const std::function<void(Callback<T>)>& start) {
  const auto promise = std::make_shared<std::promise<Result<T>>>();
  start([promise](Result<T> result) { promise->set_value(std::move(result)); });
  return promise->get_future().get();
}

}  // namespace

TEST_CASE("A hold ends with its scope, or when another is assigned to it", "[.live]") {
  Client client;
  Client other;
  {
    Hold hold = client.lock("scope:1");
    CHECK_FALSE(other.try_lock("scope:1"));
    CHECK_THROWS_AS(other.lock("scope:1", {.wait = 20ms}), BusyError);
    hold = client.lock("scope:2");
    CHECK(other.try_lock("scope:1"));
  }
  CHECK(other.try_lock("scope:2"));
}

TEST_CASE("Chains of callbacks take turns, with rising fences", "[.live]") {
  std::latch finished(32);
  std::vector<int64_t> fences;
  Client client;
  const std::function<void(int)> cycle = [&](int left) {
    if (left == 0) return finished.count_down();
    client.lock_async("chain", {}, [&, left](Result<Hold> result) {
      fences.push_back(result.value().fence());
      result.value().release_async([&, left](const Result<>&) { cycle(left - 1); });
    });
  };
  for (int chain = 0; chain < 32; ++chain) cycle(20);
  finished.wait();
  CHECK(fences.size() == 640);
  CHECK(std::ranges::adjacent_find(fences, std::greater_equal()) == fences.end());
}

TEST_CASE("Calls that are cancelled at random moments leave every name free", "[.live]") {
  constexpr int kCalls = 2000;
  constexpr int kNames = 8;
  std::latch answered(kCalls);
  std::atomic<int> cancelled = 0;
  Client client;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int n = 0; n < kCalls / 4; ++n) {
        std::stop_source cancel;
        client.lock_async("cancel:" + std::to_string(random() % kNames),
                          {.cancel = cancel.get_token()}, [&](const Result<Hold>& result) {
                            if (!result.ok())
                              cancelled += result.error().code() == ErrorCode::kCancelled;
                            answered.count_down();
                          });
        if (n % 2 == 0) std::this_thread::sleep_for(1us * (random() % 1000));
        cancel.request_stop();
      }
    });
  }
  answered.wait();
  CHECK(cancelled > 0);
  Client other;
  for (int name = 0; name < kNames; ++name) {
    CHECK(other.try_lock("cancel:" + std::to_string(name), {.wait = 20s}));
  }
}

TEST_CASE("Callbacks never run on a thread that is blocked in a call", "[.live]") {
  Client client;
  const Hold brief = client.lock("thread:brief", {.max_hold = 1s});
  std::thread::id told_on;
  std::stop_source cancel;
  const std::stop_callback on_loss(brief.lost(), [&] {
    told_on = std::this_thread::get_id();
    cancel.request_stop();
  });
  const Hold blocker = client.lock("thread:blocker");
  CHECK_THROWS_AS(client.lock("thread:blocker", {.cancel = cancel.get_token()}), CancelledError);
  CHECK(told_on != std::this_thread::get_id());
  CHECK_THROWS_AS(brief.check(), LostError);
}

TEST_CASE("A blocking call inside a callback throws instead of hanging", "[.live]") {
  std::promise<void> nested;
  Client client;
  client.lock_async("nested", {}, [&](const Result<Hold>&) {
    try {
      client.invalidate("nested");
    } catch (const std::logic_error&) {
      nested.set_exception(std::current_exception());
    }
  });
  CHECK_THROWS_AS(nested.get_future().get(), std::logic_error);
}

TEST_CASE("Bad input fails its own call and no other hold", "[.live]") {
  Client client;
  Hold hold = client.lock("bystander");
  CHECK_THROWS_WITH(client.lock("\xff"), Catch::Contains("UTF-8"));
  CHECK_THROWS_WITH(client.lock(""), Catch::Contains("name"));
  CHECK_THROWS_WITH(client.put("huge", std::string(20 << 20, 'x')),
                    Catch::Contains("is larger than"));
  CHECK(client.get_or_load("huge", [] { return std::string(20 << 20, 'x'); }).value().size() ==
        20 << 20);
  CHECK(client.get_or_load("huge", [] { return "small"; }, {.wait = 20s}) == "small");
  CHECK_THROWS_WITH(client.lock("kept").release(-1s), Catch::Contains("keep_ms"));
  CHECK(client.try_lock("kept", {.wait = 20s}));
  CHECK_NOTHROW(hold.release());
}

TEST_CASE("A burst that no one request can hold is split, and breaks no stream", "[.live]") {
  constexpr int kCalls = 10'000;
  std::latch answered(kCalls);
  std::atomic<int> refused = 0;
  Client client;
  const std::string label(GENERATE(0, 2000), 'x');
  // All that a callback issues leaves together.
  client.invalidate_async("burst", [&](const Result<>&) {
    for (int n = 0; n < kCalls; ++n) {
      client.lock_async("", {.label = label}, [&](const Result<Hold>& result) {
        refused += result.error().code() == ErrorCode::kInvalid;
        answered.count_down();
      });
    }
  });
  answered.wait();
  CHECK(refused == kCalls);
}

TEST_CASE("A loss that nobody asks about is still logged", "[.live]") {
  std::promise<std::string> warning;
  Client client({.warn = [&](std::string_view text) { warning.set_value(std::string(text)); }});
  const Hold hold = client.lock("unwatched", {.max_hold = 1s});
  CHECK_THAT(warning.get_future().get(), Catch::Matches("lost the lock unwatched: .*max.hold.*"));
}

TEST_CASE("A hook that throws is logged, and harms no hold", "[.live]") {
  std::vector<std::string> warnings;
  {
    Client client({.warn = [&](std::string_view text) { warnings.emplace_back(text); },
                   .on_event = [](const LockEvent&) { throw std::runtime_error("faulty"); }});
    CHECK_NOTHROW(client.lock("hooked").release());
  }
  CHECK(warnings == std::vector<std::string>(2, "the hook failed on an event of hooked: faulty"));
}

TEST_CASE("The cache works through callbacks, with any bytes", "[.live]") {
  Client client;
  const auto look = [&] {
    return result_of<Lookup>([&](const auto& done) { client.lookup_async("bytes", {}, done); })
        .value();
  };
  const std::string value = GENERATE(std::string(), std::string("\0\xff", 2));
  Lookup miss = look();
  REQUIRE(miss.load);
  CHECK(result_of<bool>([&](const auto& done) { miss.load->fill_async(value, done); }).value());
  CHECK(look().value == value);
  CHECK(result_of<std::monostate>([&](const auto& done) {
          client.invalidate_async("bytes", done);
        }).ok());
}

TEST_CASE("The end of a client cancels its waits and loses its holds", "[.live]") {
  Hold hold;
  std::optional<ErrorCode> waited;
  {
    Client client;
    hold = client.lock("closing");
    client.lock_async("closing", {},
                      [&](const Result<Hold>& result) { waited = result.error().code(); });
  }
  CHECK(waited == ErrorCode::kCancelled);
  CHECK(hold.lost().stop_requested());
  CHECK(Client().try_lock("closing", {.wait = 20s}));
  CHECK_THROWS_AS(hold.release(), LostError);
}

}  // namespace lockbroker
