#pragma once

#include <asio/signal_set.hpp>
#include <asio/steady_timer.hpp>
#include <list>
#include <optional>

#include "server/api/server.h"
#include "server/base/loop.h"
#include "server/core/broker.h"
#include "server/insight/insight.h"
#include "server/ops/management.h"
#include "server/ops/memory_limit.h"
#include "server/ops/socket_claim.h"
#include "server/store/storage.h"

namespace lockbroker {

// The parts of a broker, put together, and their life from listening to draining.
class Daemon {
 public:
  // Starts listening, or throws. With `dev`, the Redis is new and private.
  Daemon(const config::Settings& settings, bool dev);

  // Serves until a signal comes and the broker has drained.
  void run();

 private:
  void set_alarm(Time due);
  [[nodiscard]] Readiness readiness() const;
  [[nodiscard]] Snapshot snapshot() const;
  [[nodiscard]] size_t memory_in_use() const;
  void await_signal();
  void drain(Time last_in_use);
  void stop(Time deadline);

  const config::Settings& settings_;
  Stats stats_;
  mutable ops::SocketMemory socket_memory_;
  MemoryBudget memory_;
  Loop loop_;
  asio::signal_set signals_;
  asio::steady_timer alarm_;
  asio::steady_timer drain_timer_;
  std::optional<Time> grace_ends_;
  std::list<ops::SocketClaim> sockets_;
  std::optional<store::Storage> storage_;
  std::optional<core::Broker> broker_;
  std::optional<insight::Insight> insight_;
  std::optional<api::Server> server_;
  std::optional<ops::Management> management_;
};

}  // namespace lockbroker
