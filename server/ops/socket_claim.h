#pragma once

#include <cstdint>
#include <string>

#include "common/descriptor.h"

namespace lockbroker::ops {

// The sole right to bind a unix socket's path. A listener needs the path to be free, and
// unlinks it when it stops, so make the claim before the server and keep it until after.
// It is an flock on `path`.lock, which ends with the process.
class SocketClaim {
 public:
  // Removes a stale socket. Throws if the path is claimed, served, or not a socket.
  explicit SocketClaim(const std::string& path);
  SocketClaim(const SocketClaim&) = delete;
  SocketClaim& operator=(const SocketClaim&) = delete;
  ~SocketClaim();

  // Sets the socket's permission bits, once it is bound.
  void set_mode(uint32_t mode);

 private:
  std::string path_;
  Descriptor lock_;
};

}  // namespace lockbroker::ops
