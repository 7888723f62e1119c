// The input scripts two Session streams: raw bytes, well-formed and damaged requests, the store's
// answers, and the passing of time. When the streams have ended, the broker must fall idle.

#include <spdlog/spdlog.h>

#include <array>

#include "server/api/events.h"
#include "server/api/session.h"
#include "tests/fuzz/check.h"
#include "tests/fuzz/stand_in.h"

namespace lockbroker::api {
namespace {

using namespace std::chrono_literals;

constexpr int kMostSteps = 100'000;  // without time passing: more means a busy loop

struct Client : core::Stream {
  Client(const config::Settings& settings, core::Broker& broker)
      : session(settings, broker, *this) {}
  void on_event() override {}

  Session session;
};

config::Settings small_settings() {
  return {.lease = 1s,
          .limits = {.name_bytes = 8,
                     .label_bytes = 8,
                     .names = 3,
                     .value_bytes = 8,
                     .batch = 6,
                     .holds = 12,
                     .waiters = 8,
                     .lease = 3s}};
}

class Run {
 public:
  Run(const uint8_t* data, size_t size) : input_(data, size) {
    for (auto& client : clients_) connect(client);
  }

  void play() {
    while (input_.remaining_bytes() > 0) {
      act(clients_[input_.ConsumeBool() ? 1 : 0]);
      run_deferred();
    }
    for (auto& client : clients_) reconnect(client, true);
    const Time end = now_ + 60s;
    for (settle(); alarm_ < end; settle()) now_ = alarm_;
    check(!broker_.is_in_use(), "no hold or wait outlives its stream and its lease");
    check(!broker_.is_releasing(), "every release ends");
    check(broker_.waiters() == 0, "no waiter is left in line");
  }

 private:
  void act(std::unique_ptr<Client>& client) {
    switch (input_.ConsumeIntegralInRange(0, 15)) {
      case 0:
        return send(*client, input_.ConsumeRandomLengthString(256));
      case 1:
        return send(*client, damaged(request()));
      case 2:
      case 3:
      case 4:
        return send(*client, request());
      case 5:
      case 6:
        return read_events(*client);
      case 7:
        return reconnect(client, input_.ConsumeBool());
      case 8:
        return store_.notify();
      case 9:
        return store_.close_or_open();
      case 10:
      case 11:
        now_ += Millis(input_.ConsumeIntegral<uint8_t>() * 5);
        return tick();
      default:
        store_.answer();
    }
  }

  int32_t number() {
    if (!input_.ConsumeBool()) return 0;
    if (input_.ConsumeBool()) return input_.PickValueInArray({-1, 1, 2, 10, 500, 3000});
    return input_.ConsumeIntegral<int32_t>();
  }

  std::string text() { return input_.PickValueInArray({"", "a", "b", "c", "é", "much too long"}); }

  std::string token() {
    if (tokens_.empty() || !input_.ConsumeBool()) return "";
    return tokens_[input_.ConsumeIntegralInRange<size_t>(0, tokens_.size() - 1)];
  }

  void fill_in(v1::AcquireRequest& acquire) {
    acquire.set_name(text());
    acquire.set_wait_ms(number());
    acquire.set_sticky(input_.ConsumeBool());
    if (!input_.ConsumeBool()) return;
    acquire.set_lease_ms(number());
    acquire.set_max_hold_ms(number());
    acquire.set_mode(static_cast<v1::LockMode>(input_.ConsumeIntegralInRange(0, 4)));
    if (acquire.mode() == v1::LOCK_MODE_SEMAPHORE) {
      acquire.set_capacity(number());
      acquire.set_permits(number());
    }
    acquire.set_reentry_key(text());
    acquire.set_request_id(text());
    acquire.set_label(text());
    while (input_.ConsumeBool()) acquire.add_extra_names(text());
  }

  void fill_in(v1::SessionCommand& command) {
    command.set_id(input_.ConsumeIntegralInRange(0, 15));
    if (input_.ConsumeBool()) {
      command.set_generation(number());
      command.set_asked_at_ms(number());
    }
    if (std::string resumed = token(); !resumed.empty()) {
      command.mutable_resume()->set_token(std::move(resumed));
      command.mutable_resume()->set_deadline_ms(number());
    }
    switch (input_.ConsumeIntegralInRange(0, 11)) {
      case 0:
        command.mutable_release()->set_token(token());
        return command.mutable_release()->set_keep_ms(number());
      case 1:
        command.mutable_get_or_load()->set_key(text());
        command.mutable_get_or_load()->set_stale_ms(number());
        return command.mutable_get_or_load()->set_wait_ms(number());
      case 2:
        command.mutable_fill()->set_token(token());
        command.mutable_fill()->set_value(text());
        command.mutable_fill()->set_failure(text());
        command.mutable_fill()->set_absent(input_.ConsumeBool());
        return command.mutable_fill()->set_ttl_ms(number());
      case 3:
        return command.mutable_invalidate()->set_key(text());
      case 4:
        return command.mutable_abandon()->Clear();
      case 5:
        return fill_in(*command.mutable_acquire_fixed());
      case 6:
        return command.mutable_get()->set_key(text());
      case 7:
        command.mutable_put()->set_key(text());
        return command.mutable_put()->set_value(text());
      default:
        return fill_in(*command.mutable_acquire());
    }
  }

  std::string request() {
    v1::SessionRequest request;
    request.set_client_time_ms(number());
    do fill_in(*request.add_commands());
    while (input_.ConsumeBool());
    return request.SerializeAsString();
  }

  std::string damaged(std::string bytes) {
    bytes[input_.ConsumeIntegralInRange<size_t>(0, bytes.size() - 1)] =
        input_.ConsumeIntegral<char>();
    return bytes;
  }

  void send(Client& client, const std::string& bytes) {
    if (client.is_congested()) return;
    static_cast<void>(client.session.receive(bytes, now_));
  }

  void read_events(Client& client) {
    while (client.has_events()) {
      core::Event event = client.pop();
      if (std::holds_alternative<core::Cached>(event.body)) continue;  // slow to copy
      if (std::holds_alternative<core::Heartbeat>(event.body)) continue;
      // Only a fixed lease's grant is its command's last event.
      const Millis longest = event.last ? settings_.limits.lease : settings_.lease;
      v1::SessionEvent written;
      write(event, {now_, Time::max()}, written);
      check(written.kind_case() != v1::SessionEvent::KIND_NOT_SET, "every event has a kind");
      check(v1::SessionEvent().ParseFromString(written.SerializeAsString()),
            "a client can parse it");
      for (const int32_t valid_ms : {written.granted().valid_ms(), written.renewed().valid_ms()}) {
        check(valid_ms >= 0 && Millis(valid_ms) <= longest, "validity is within a lease");
      }
      if (written.has_granted()) tokens_.push_back(written.granted().token());
    }
    broker_.wake_stalled(client, now_);
  }

  void reconnect(std::unique_ptr<Client>& client, bool frees) {
    if (input_.ConsumeBool()) core::Broker::shut_down(*client, now_);
    if (input_.ConsumeBool()) core::Broker::close(*client, core::Ending::kSilent, now_);
    core::Broker::close(*client, frees ? core::Ending::kLetGo : core::Ending::kCut, now_);
    check(!frees || client->tasks.empty(), "a stream that has let go has no commands");
    core::Broker::forget(*client);
    run_deferred();
    connect(client);
  }

  void connect(std::unique_ptr<Client>& client) {
    client = std::make_unique<Client>(settings_, broker_);
    if (!input_.ConsumeBool()) return;
    v1::SessionRequest greeting;
    greeting.add_commands()->mutable_greeting()->set_session_key("sixteen bytes ok");
    send(*client, greeting.SerializeAsString());
  }

  void tick() {
    if (alarm_ > now_) return;
    alarm_ = Time::max();
    broker_.tick(now_);
  }

  void run_deferred() {
    while (!deferred_.empty()) {
      for (const auto& function : std::exchange(deferred_, {})) function();
    }
  }

  // Does all that can be done before time passes.
  void settle() {
    for (int steps = 0; store_.answer() || alarm_ <= now_; ++steps) {
      check(steps < kMostSteps, "the broker does not spin");
      tick();
      run_deferred();
    }
    run_deferred();
  }

  FuzzedDataProvider input_;
  const config::Settings settings_ = small_settings();
  Time now_{1h};
  Time alarm_ = Time::max();
  Stats stats_;
  store::StandIn store_{input_, now_};
  std::vector<std::function<void()>> deferred_;
  std::vector<std::string> tokens_;
  std::array<std::unique_ptr<Client>, 2> clients_;
  core::Broker broker_{{
      .settings = settings_,
      .timing = Timing(settings_.lease),
      .locks = store_,
      .cache = &store_,
      .stats = stats_,
      .set_alarm = [this](Time time) { alarm_ = time; },
      .defer = [this](std::function<void()> function) { deferred_.push_back(std::move(function)); },
  }};
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  spdlog::set_level(spdlog::level::off);
  const google::protobuf::LogSilencer silence;
  Run(data, size).play();
  return 0;
}

}  // namespace lockbroker::api
