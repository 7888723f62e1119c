#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "server/base/log_fields.h"

namespace lockbroker::ops {

struct LogEntry {
  std::chrono::system_clock::time_point time;
  std::string_view level;
  std::string_view message;           // any bytes at all
  const LogFields* fields = nullptr;  // only JSON has them, since the message says the same
};

// Each gives valid UTF-8 whose only control character is the final newline, so that a message can
// neither forge a line nor drive a terminal. A byte that is not UTF-8 is shown as `\xNN`.
[[nodiscard]] std::string text_line(const LogEntry& entry);
[[nodiscard]] std::string json_line(const LogEntry& entry);

}  // namespace lockbroker::ops
