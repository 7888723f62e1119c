#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "server/base/time.h"

namespace lockbroker::api {

// The connections that the broker has accepted and handed to gRPC. gRPC reports a call that its
// client cancelled just as it reports one whose connection ended; the socket tells them apart.
// That holds only if gRPC closes none by itself, so the socket must also show who is silent.
class Connections {
 public:
  // A socket that gRPC owns, and may have closed. Its inode tells it from a later one that has the
  // same descriptor.
  struct Socket {
    int descriptor = -1;
    ino_t inode = 0;

    // False once either side has closed it, or shut it down.
    [[nodiscard]] bool is_open() const;
    // When the peer last showed life: by sending on TCP, or by reading from a unix socket. The
    // latter is known only from one call of this to the next.
    [[nodiscard]] Time last_heard(Time now);
    // How much has arrived that gRPC has yet to read.
    [[nodiscard]] int backlog() const;
    // Makes gRPC end its calls, and begin none from what it has yet to read.
    void shut_down() const;

    Time seen_reading{};
    int unread = 0;
    bool seen_closed = false;
  };
  using Sockets = absl::InlinedVector<Socket, 1>;

  // `peer` is HOST:PORT, or empty for a unix socket.
  void add(int descriptor, const std::string& peer);
  // The open sockets that a call from `peer` may have come on. That is one, unless peers share the
  // name, as all those of unix sockets do in later versions of gRPC.
  [[nodiscard]] Sockets find(std::string_view peer) const;
  // With some that have been closed.
  [[nodiscard]] std::vector<Socket> all() const;

 private:
  // Each descriptor is listed once, so there is no need to hear of closings.
  absl::flat_hash_map<std::string, Sockets> by_peer_;
  absl::flat_hash_map<int, std::string> peers_;
};

}  // namespace lockbroker::api
