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

// One socket to one server, from resolving its name to its first failure. Destroying it closes
// it and ends its events, and may be done from within one.
class Connection {
 public:
  struct Events {
    std::function<void()> opened;
    std::function<void(OwnedReply)> reply;
    // The last event. `why` names the server.
    std::function<void(const std::string& why)> failed;
  };

  Connection(Loop& loop, const Endpoint& endpoint, Events events);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // Only once opened. From now until settle(), silence for the endpoint's timeout is a failure.
  void write(std::string wire);
  // Says that no reply is owed.
  void settle();

  [[nodiscard]] const Handshake& handshake() const;

 private:
  class Socket;
  std::shared_ptr<Socket> socket_;
};

}  // namespace lockbroker::redis
