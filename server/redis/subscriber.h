#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "server/redis/alarm.h"
#include "server/redis/connection.h"

namespace lockbroker::redis {

// Keeps a set of channels subscribed on one server, over one connection, opened when first needed.
class Subscriber {
 public:
  struct Events {
    std::function<void(std::string_view channel, std::string_view message)> message;
    std::function<void(std::string_view channel)> subscribed;
    std::function<void(std::string_view error)> moved;
    std::function<void()> failed;
  };

  // `events` must outlive it, or its stop().
  Subscriber(Loop& loop, Endpoint endpoint, const Events& events);

  // Always leads to a `subscribed`. Before Redis 7, `sharded` is ignored.
  void add(const std::string& channel, bool sharded);
  void remove(const std::string& channel, bool sharded);
  void reconnect();
  // Forgets all channels, and closes the connection.
  void stop();

  [[nodiscard]] bool open() const { return open_; }
  [[nodiscard]] bool failing() const { return backoff_.failing(); }

 private:
  using Channel = std::pair<std::string, bool>;  // its name, and whether it is sharded

  void change(Channel channel);
  void tick();
  void send_changes();
  void on_opened();
  void on_reply(Reply reply);
  void on_error(std::string_view error);
  void on_pong();
  void on_failed(const std::string& why);

  Loop& loop_;
  const Endpoint endpoint_;
  const Events& events_;

  absl::flat_hash_set<Channel> wanted_;
  absl::flat_hash_set<Channel> changed_;  // the server is yet to be told
  // Changes go in batches, one at a time, each closed by a PING. Errors name no channel, so what
  // is unconfirmed at the PONG was refused, and is asked for again with the next heartbeat.
  bool awaiting_pong_ = false;
  absl::flat_hash_map<std::string, bool> unconfirmed_;
  absl::flat_hash_set<Channel> refused_;
  bool refusal_logged_ = false;

  std::optional<Connection> connection_;
  bool open_ = false;
  Backoff backoff_;
  Time heartbeat_at_;
  Alarm alarm_;
};

}  // namespace lockbroker::redis
