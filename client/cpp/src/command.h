#pragma once

#include <atomic>
#include <variant>

#include "client/cpp/src/clock.h"
#include "lockbroker/client.h"

namespace lockbroker::v1 {
class AcquireRequest;
class SessionRequest;
}  // namespace lockbroker::v1

namespace lockbroker::detail {

class Blocked;

// Who is told the outcome: nobody, a blocked thread or a callback.
using Recipient =
    std::variant<std::monostate, Blocked*, Callback<Hold>, Callback<Lookup>, Callback<bool>,
                 Callback<>, Callback<std::optional<Entry>>, Callback<int64_t>>;

struct Outcome {
  std::optional<Error> error;
  bool granted = false;
  bool stored = false;
  bool found = false;  // `value` is one that was cached
  Value value;
  int64_t count = 0;

  std::optional<Entry> entry() && {
    return found ? std::optional(Entry{std::move(value)}) : std::nullopt;
  }
};

// One entry of a Session's table. Once it has been asked, the Runner's mutex guards all that
// changes.
struct Command {
  enum class State : uint8_t { kAsking, kHeld, kEnding, kLost, kDone };
  enum class Message : uint8_t {
    kAcquire,
    kGetOrLoad,
    kGet,
    kPut,
    kInvalidate,
    kClear,
    kRelease,
    kFill,
    kAbandon
  };

  struct Cancel {
    Command* command;
    void operator()() const;
  };

  Command(std::shared_ptr<Runner> runner, Message message, std::string name, LockOptions options)
      : message(message),
        runner(std::move(runner)),
        name(std::move(name)),
        options(std::move(options)) {}

  // Needs no mutex.
  [[nodiscard]] bool valid(Time now) const {
    return state == State::kHeld && now < deadline.load();
  }
  [[nodiscard]] Error lost_error() const;
  // It is never granted anything, so it leaves nothing to free.
  [[nodiscard]] bool is_plain() const {
    return message == Message::kGet || message == Message::kPut ||
           message == Message::kInvalidate || message == Message::kClear;
  }

  // Adds one command to the request, or two. They are built only now, in the request's own memory.
  void write(v1::SessionRequest& request);
  // At least its size on the wire.
  [[nodiscard]] size_t bytes() const;

  static Hold hold(std::shared_ptr<Command> command) { return Hold(std::move(command)); }
  static Lookup lookup(std::shared_ptr<Command> command, Outcome outcome);

  // All that a renewal or the timer touches comes first.
  std::atomic<Time> deadline;
  Millis grace{0};
  std::atomic<State> state = State::kAsking;
  Message message;
  bool reaches_max_hold = false;
  bool queued = false;     // its place in the outbox counts
  bool sent = false;       // on any stream
  bool again = false;      // a welcome has come since it was last sent
  bool withdrawn = false;  // it is ending before its caller had a grant
  bool lost = false;       // and the application has been told
  bool overdue = false;    // it is ending, and nobody waits for that any more
  bool let_go = false;     // by the application; only its Hold touches this
  bool traced = false;     // the application's hook has yet to hear of its end
  int32_t generation = 0;
  int64_t id = 0;
  Time asked_at;
  Time give_up_at;
  Recipient recipient;

  const std::shared_ptr<Runner> runner;
  const std::string name;  // or the cache key
  const LockOptions options;
  Millis ttl = kBrokersTtl;
  Millis stale{0};
  Millis keep{0};
  Value value;  // to fill or put
  bool if_absent = false;
  bool loader_failed = false;  // and `value` says why

  // Only if it is traced.
  Time granted_at;
  Clock::duration waited{0};

  std::string token;
  int64_t fence = 0;
  std::vector<int64_t> extra_fences;  // in the order of options.extra_names
  std::string cause;                  // of its loss, unless that is its deadline
  std::stop_source on_loss{std::nostopstate};
  // Its destructor waits for a running Cancel, so it is reset outside the mutex.
  std::optional<std::stop_callback<Cancel>> on_cancel;
};

using CommandPtr = std::shared_ptr<Command>;

// An outcome on its way to its recipient.
struct Answer {
  CommandPtr command;
  Recipient recipient;
  Outcome outcome;

  // Runs a callback, outside the mutex.
  void deliver();
};

// A duration as the API's milliseconds, cut to their range.
int32_t to_wire(Millis duration);
inline int64_t to_wire(Time time) { return time.time_since_epoch() / Millis(1); }

void write_acquire(const std::string& name, const LockOptions& options,
                   v1::AcquireRequest& request);

}  // namespace lockbroker::detail
