#include "server/daemon.h"

#include <spdlog/spdlog.h>

#include <asio/post.hpp>
#include <csignal>
#include <future>

#include "server/config/values.h"
#include "server/ops/heap.h"

namespace lockbroker {
namespace {

constexpr Millis kDrainPoll{10};
// An application that is still at work takes its next lock within this.
constexpr Millis kLull{1000};
constexpr Millis kLastReleases{1000};
constexpr Millis kLoopPatience{5000};
// What a hold or a waiter needs on top of its own memory when all are ended at once.
constexpr size_t kBytesToEnd = 256;
// A further name of a hold takes little memory at rest, but an operation and its result to take.
// With this the budget admits about as many names as it would single holds, which Redis can renew.
constexpr size_t kBytesPerExtraName = 1024;
constexpr size_t kSparePages = size_t{8} << 20;

size_t memory_budget_of(const config::Settings& settings) {
  if (settings.limits.memory) return *settings.limits.memory;
  return ops::default_memory_budget(ops::cgroup_memory_limit(), ops::host_memory());
}

// Makes a function by which another thread has `work` done on the loop. It throws if that is stuck.
template <class Work>
auto on_loop(Loop& loop, Work work) {
  return [&loop, work] {
    auto task = std::make_shared<std::packaged_task<decltype(work())()>>(work);
    auto result = task->get_future();
    asio::post(loop.executor(), [task] { (*task)(); });
    if (result.wait_for(kLoopPatience) != std::future_status::ready) {
      throw std::runtime_error("the broker's loop is stuck");
    }
    return result.get();
  };
}

}  // namespace

Daemon::Daemon(const config::Settings& settings, bool dev)
    : settings_(settings),
      memory_(memory_budget_of(settings), [this] { return memory_in_use(); }),
      signals_(loop_.executor(), SIGTERM, SIGINT),
      alarm_(loop_.executor()),
      drain_timer_(loop_.executor()) {
  for (const config::Listener& listener : settings.listen) {
    if (!listener.unix_path.empty()) sockets_.emplace_back(listener.unix_path);
  }
  {
    const Loop::Turn turn(loop_);
    const Timing timing(settings.lease, settings.redis ? settings.redis->timeout : std::nullopt);
    storage_.emplace(loop_, settings, timing, dev, stats_);
    broker_.emplace(core::Environment{
        .settings = settings,
        .timing = timing,
        .locks = storage_->locks(),
        .cache = storage_->cache(),
        .stats = stats_,
        .set_alarm = [this](Time due) { set_alarm(due); },
        .defer = [this](std::function<void()> work) { loop_.defer(std::move(work)); }});
    insight_.emplace(insight::Insight::Parts{
        .loop = loop_,
        .settings = settings,
        .stats = stats_,
        .stores = storage_->lock_deployments(),
        .recorder = broker_->observer().recorder,
        .survey = [this](Time now) { return broker_->observer().survey(storage_->locks(), now); },
        .readiness = [this] { return storage_->locks().readiness(Clock::now()); }});
  }
  server_.emplace(api::Server::Parts{
      loop_, settings, *broker_, *insight_, stats_, memory_, [] { ops::trim_heap(kSparePages); },
      [this] { return snapshot(); }, [this] { return readiness(); }});
  for (ops::SocketClaim& socket : sockets_) socket.set_mode(settings.socket_mode);
  if (settings.management) {
    const auto measure = [this] {
      Snapshot all = snapshot();
      all.oldest_hold = broker_->oldest_hold(Clock::now());
      return all;
    };
    management_.emplace(
        *settings.management,
        ops::Management::Sources{
            .snapshot = on_loop(loop_, measure),
            .readiness = on_loop(loop_, [this] { return readiness(); }),
            .trouble = on_loop(loop_, [this] { return server_->trouble(Clock::now()); })});
  }
  spdlog::info("memory budget: {} MiB", memory_.budget() >> 20);
  for (const config::Listener& listener : settings.listen) {
    spdlog::info("listening on {}", config::format(listener));
  }
}

void Daemon::run() {
  await_signal();
  loop_.run();
}

void Daemon::set_alarm(Time due) {
  alarm_.expires_at(due);
  alarm_.async_wait([this](asio::error_code cancelled) {
    if (!cancelled) broker_->tick(Clock::now());
  });
}

Readiness Daemon::readiness() const {
  if (grace_ends_) return {.detail = "draining: the broker is shutting down"};
  return storage_->locks().readiness(Clock::now());
}

Snapshot Daemon::snapshot() const {
  Snapshot snapshot{.stats = stats_,
                    .readiness = readiness(),
                    .streams = static_cast<int64_t>(server_->streams()),
                    .holds = broker_->holds(),
                    .waiters = broker_->waiters(),
                    .memory_used = static_cast<int64_t>(memory_in_use()),
                    .memory_budget = static_cast<int64_t>(memory_.budget()),
                    .memory_refusals = memory_.refusals};
  storage_->describe(snapshot);
  return snapshot;
}

size_t Daemon::memory_in_use() const {
  const size_t slack = (memory_.ceiling() - memory_.budget()) / 4;
  return ops::heap_in_use(slack) + socket_memory_.bytes(Clock::now()) +
         kBytesToEnd * (broker_->holds() + broker_->waiters()) +
         kBytesPerExtraName * broker_->extra_names();
}

void Daemon::await_signal() {
  signals_.async_wait([this](asio::error_code cancelled, int /*signal*/) {
    if (cancelled) return;
    if (grace_ends_) {
      grace_ends_ = Clock::now();
      return;
    }
    grace_ends_ = Clock::now() + settings_.shutdown_grace;
    server_->drain(Clock::now());
    if (broker_->is_in_use()) {
      spdlog::info(
          "draining: serving {} holds and {} waiters for up to {:.0f}s; signal again to stop now",
          broker_->holds(), broker_->waiters(),
          std::chrono::duration<double>(settings_.shutdown_grace).count());
    }
    await_signal();
    drain(Time::min());
  });
}

// The application beside a sidecar may be working on after the signal, under its locks.
void Daemon::drain(Time last_in_use) {
  const Time now = Clock::now();
  if (broker_->is_in_use()) last_in_use = now;
  const bool idle = last_in_use < now && (server_->streams() == 0 || last_in_use + kLull < now);
  if (idle || now >= *grace_ends_) {
    spdlog::info("shutting down");
    server_->end_calls(now);
    insight_->shut_down(now);
    return stop(now + kLastReleases);
  }
  drain_timer_.expires_after(kDrainPoll);
  drain_timer_.async_wait([this, last_in_use](asio::error_code) { drain(last_in_use); });
}

void Daemon::stop(Time deadline) {
  drain_timer_.expires_after(kDrainPoll);
  drain_timer_.async_wait([this, deadline](asio::error_code) {
    const bool is_done = !broker_->is_releasing() && !insight_->is_writing();
    is_done || Clock::now() >= deadline ? loop_.stop() : stop(deadline);
  });
}

}  // namespace lockbroker
