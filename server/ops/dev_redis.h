#pragma once

#include <sys/types.h>

#include <cstdint>

#include "server/config/settings.h"

namespace lockbroker::ops {

// A private redis-server from the PATH, on a free loopback port, that saves nothing. It ignores the
// terminal's signals, and dies with this object or with the thread that made it, even on SIGKILL.
class DevRedis {
 public:
  // Returns once the server answers. Throws if it cannot be started.
  DevRedis();
  DevRedis(const DevRedis&) = delete;
  DevRedis& operator=(const DevRedis&) = delete;
  ~DevRedis();

  [[nodiscard]] config::Redis settings() const;

 private:
  uint16_t port_ = 0;
  pid_t pid_ = 0;
};

}  // namespace lockbroker::ops
