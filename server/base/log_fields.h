#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace lockbroker {

// While it lives, the lines that this thread logs are about one lock, and JSON logs say so in
// fields of their own. It views its texts. A fence of 0 and an empty cause are left out.
class LogFields {
 public:
  LogFields(std::string_view lock_name, int64_t its_fence, std::string_view its_cause)
      : name(lock_name),
        fence(its_fence),
        cause(its_cause),
        outer_(std::exchange(innermost, this)) {}
  LogFields(const LogFields&) = delete;
  LogFields& operator=(const LogFields&) = delete;
  ~LogFields() { innermost = outer_; }

  // Null if there are none.
  [[nodiscard]] static const LogFields* current() { return innermost; }

  const std::string_view name;
  const int64_t fence;
  const std::string_view cause;

 private:
  static inline thread_local const LogFields* innermost = nullptr;
  const LogFields* outer_;
};

// The name that this broker's clients know a lock by. Another prefix's key is shown whole.
[[nodiscard]] inline std::string_view name_of(std::string_view key, std::string_view key_prefix) {
  return key.starts_with(key_prefix) ? key.substr(key_prefix.size()) : key;
}

}  // namespace lockbroker
