#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include "lockbroker/client.h"

namespace lockbroker::detail {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Millis = std::chrono::milliseconds;

// gRPC refuses messages over 4 MiB by ending the stream, with every hold on it.
constexpr size_t kMaxRequestBytes = (size_t{4} << 20U) - 1024;

// How a command ended.
struct Outcome {
  std::optional<Error> error;
  bool granted = false;
  bool stored = false;
  Value value;
};

class Blocked;

// Who is told the outcome: nobody, a blocked thread or a callback.
using Recipient = std::variant<std::monostate, Blocked*, Callback<Hold>, Callback<Lookup>,
                               Callback<bool>, Callback<>>;

// One id on the stream, from its first command to its last event.
// The session's mutex guards all that changes once the call has begun.
struct Call {
  enum class Kind : uint8_t { kLock, kLoad, kInvalidate };
  enum class Phase : uint8_t { kNew, kAsking, kHeld, kLost, kFilling, kReleasing, kDone };
  static constexpr size_t kNoTimer = SIZE_MAX;

  struct Cancel {
    Call* call;
    void operator()() const;
  };

  Call(std::shared_ptr<Session> session, Kind kind, std::string name, LockOptions options)
      : kind(kind),
        session(std::move(session)),
        name(std::move(name)),
        options(std::move(options)) {}

  // Why the current command cannot be sent, if it cannot.
  [[nodiscard]] std::optional<Error> defect() const;
  // At least the size of the current command on the wire.
  [[nodiscard]] size_t bytes() const;

  // Thread-safe. Once false it stays false, even if a renewal was being applied.
  [[nodiscard]] bool valid(Time now);
  // False if validity had already ended.
  [[nodiscard]] bool extend(Time until, Time now);

  static Hold hold(std::shared_ptr<Call> call) { return Hold(std::move(call)); }
  static Lookup lookup(std::shared_ptr<Call> call, Outcome outcome);

  // All that a renewal touches comes first.
  std::atomic<Time> valid_until = Time::min();
  const Kind kind;
  Phase phase = Phase::kNew;
  bool queued = false;    // the current command is in the outbox
  bool sent = false;      // the current command is on the current stream
  bool by_token = false;  // the stream may no longer know this id
  bool let_go = false;    // by the application; only its Hold touches this
  int64_t id = 0;
  size_t timer = kNoTimer;
  Time wait_ends = Time::max();
  Recipient recipient;

  const std::shared_ptr<Session> session;
  const std::string name;  // or the cache key
  const LockOptions options;
  Millis ttl{0};
  Millis keep{0};
  Value value;  // to fill

  std::string token;
  int64_t fence = 0;
  std::vector<int64_t> extra_fences;  // in the order of options.extra_names
  const char* loss = nullptr;         // its cause
  std::stop_source lost{std::nostopstate};
  // Its destructor waits for a running Cancel, so it is reset outside the session's mutex.
  std::optional<std::stop_callback<Cancel>> on_cancel;
};

using CallPtr = std::shared_ptr<Call>;

// An outcome on its way to its recipient.
struct Answer {
  CallPtr call;
  Recipient recipient;
  Outcome outcome;

  // Runs a callback, outside the session's mutex.
  void deliver();
};

}  // namespace lockbroker::detail
