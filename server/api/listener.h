#pragma once

#include <asio/basic_socket_acceptor.hpp>
#include <asio/generic/stream_protocol.hpp>
#include <functional>
#include <list>
#include <optional>
#include <string>

#include "server/base/loop.h"
#include "server/config/settings.h"
#include "server/redis/alarm.h"

namespace lockbroker::api {

// Listens on one configured address, and hands on each connection.
class Listener {
 public:
  struct Connection {
    int descriptor;  // non-blocking; the receiver owns it
    int listener_descriptor;
    std::string peer;  // HOST:PORT, or empty on a unix socket
  };
  using Handler = std::function<void(const Connection&)>;

  // Throws if it cannot listen. A unix socket's path must be free, and is unlinked at the end.
  Listener(Loop& loop, const config::Listener& setting, Handler handler);
  ~Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  // Why clients can no longer connect, or nothing.
  [[nodiscard]] std::string trouble(Time now) const;

 private:
  using Protocol = asio::generic::stream_protocol;
  using Acceptor = asio::basic_socket_acceptor<Protocol>;

  void listen_on_host(const config::Address& address);
  void listen(const Protocol::endpoint& endpoint);
  void accept(Acceptor& acceptor);
  void hand_on(Protocol::socket socket, Acceptor& acceptor);

  Loop& loop_;
  const config::Listener& setting_;
  Handler handler_;
  std::list<Acceptor> acceptors_;  // one for each address of a host's name
  std::vector<Acceptor*> paused_;  // since an accept failed
  std::optional<Time> failing_since_;
  redis::Alarm retry_;
};

}  // namespace lockbroker::api
