#pragma once

#include <optional>
#include <string>
#include <variant>

#include "server/core/cache_commands.h"
#include "server/core/context.h"
#include "server/core/grant.h"
#include "server/core/token.h"

namespace lockbroker::core {

// Commands, already validated; see also Acquire and cache_commands.h. Keys have their prefix.
struct Renew {
  Token token;
  Millis lease;
};
struct Free {
  std::optional<Token> token;  // without one, it means the command that has the caller's id
  Parting parting;
  bool repeated = false;  // as in Release::Terms
  // Until then, the token's hold may be restored for its keep. A token has no mode, so that is as
  // an exclusive one, which errs on the safe side.
  Time valid_until = Time::min();
};
// Goes on with a hold or a loader's turn that another stream had.
struct Resume {
  Hold hold;  // valid for as long as the client's deadline is sure to be ahead
  bool is_load = false;
};
struct Abandon {};
struct Inspect {
  Key key;
  bool follows = false;
  bool holders_only = false;
};
struct List {
  std::string prefix;
  Millis min_age;
};
struct Evict {
  Key key;
  store::Fence fence;
  std::string reason;
};
// Failed stands for a command that was refused unread.
using Command = std::variant<Failed, Acquire, Renew, Free, Resume, Abandon, GetOrLoad, Fill,
                             CacheCall, Inspect, List, Evict>;

// All that the broker does for its clients. It has no sockets, threads or clock, and is not
// thread-safe. Every call of the API is a stream with one command or more.
class Broker {
 public:
  explicit Broker(Environment environment);

  // The caller's stream gets the command's events, up to a `last` one.
  void run(Caller caller, Command&& command, Time now);
  // Events have been taken from the stream.
  void wake_stalled(Stream& stream, Time now) { context_.wake_stalled(stream, now); }
  // The client has been heard, and may be promised validity up to `horizon`.
  void hear(Stream& stream, Time horizon, Time now);
  // Ends the stream's waits and holds. After a cut, what is left of them in Redis is freed only
  // once the client can no longer rely on it, and is listed on the stream until then: close it
  // again if the client proves to be dead.
  static void close(Stream& stream, Ending ending, Time now);
  // Nothing refers to a closed stream after this.
  static void forget(Stream& stream);

  void tick(Time now) { context_.tick(now); }

  // Leaves the stream's holds to be resumed if they can be, and else to expire, with a `lost`.
  static void shut_down(Stream& stream, Time now);
  // Whether any client holds or awaits anything.
  [[nodiscard]] bool is_in_use() const;
  [[nodiscard]] bool is_releasing() const { return context_.releases > 0; }

  [[nodiscard]] int64_t holds() const { return static_cast<int64_t>(context_.holds); }
  [[nodiscard]] int64_t waiters() const;
  [[nodiscard]] size_t extra_names() const { return context_.extra_names; }
  // Takes time in proportion to the holds.
  [[nodiscard]] Duration oldest_hold(Time now) const;
  [[nodiscard]] Observer& observer() { return context_.observer; }

 private:
  [[nodiscard]] std::optional<Failed> refusal_of(const Command& command) const;
  // Deals with a command whose id a task has. False if the command is yet to be started.
  bool address(Task& task, Caller caller, Command& command, Time now);
  void start(Caller caller, Command&& command, Time now);
  // Frees what its earlier sendings have left, and fails it.
  void refuse_futile(Caller caller, Command&& command, Time now);
  void release_token(Caller caller, Free&& free, Time now);

  Context context_;
};

}  // namespace lockbroker::core
