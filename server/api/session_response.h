#pragma once

#include <cstdint>
#include <string>

#include "server/api/events.h"

namespace lockbroker::api {

// Serialises a SessionResponse event by event, since building one would cost more than writing it.
class SessionResponse {
 public:
  SessionResponse(int64_t client_time_ms, const Writing& writing);

  void add(core::Event& event);
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  // The two events of a lock and its unlock need no message at all. False for any other.
  bool add_directly(const core::Event& event);

  Writing writing_;
  std::string bytes_;
  v1::SessionResponse scratch_;
};

}  // namespace lockbroker::api
