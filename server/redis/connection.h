#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/redis/endpoint.h"
#include "server/redis/protocol.h"

namespace lockbroker {
class Loop;
}

namespace lockbroker::redis {

using OwnedReply = std::unique_ptr<redisReply, FreeReply>;

// One connection to one server, from resolving its name to its first failure once open. Destroying
// it closes it and ends its events, and may be done from within one.
class Connection {
 public:
  struct Events {
    std::function<void()> opened;
    std::function<void(OwnedReply)> reply;
    // The last event. `why` names the server.
    std::function<void(const std::string& why)> failed;
  };

  Connection(Loop& loop, Endpoint endpoint, Events events);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // Only once opened. From now until settle(), silence for the endpoint's timeout is a failure.
  // When the login is rotated, the connection logs in again between two of these.
  void ask(std::string wire, size_t commands);
  // As ask(), for a connection whose replies cannot be counted, as it subscribes. That bars AUTH,
  // so when the login is rotated it fails, and its owner opens another.
  void write(std::string wire);
  // Says that no reply is owed.
  void settle();

  [[nodiscard]] const Handshake& handshake() const;

 private:
  class Socket;

  void attempt();
  // Tries again in another way, if one is left.
  void on_refused(const std::string& why, bool hung_up);

  Loop& loop_;
  Endpoint endpoint_;  // with the credentials being tried
  const Events events_;
  Credentials spare_;
  std::string first_refusal_;
  std::shared_ptr<Socket> socket_;
};

}  // namespace lockbroker::redis
