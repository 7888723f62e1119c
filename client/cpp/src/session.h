#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "client/cpp/src/command.h"
#include "lockbroker/v1/broker.pb.h"

namespace lockbroker::detail {

// What the application has yet to be told.
struct News {
  std::vector<Answer> for_threads;
  std::vector<Answer> for_callbacks;
  std::vector<std::stop_source> losses;
  std::vector<std::string> warnings;  // there is one for each loss
  std::vector<LockEvent> events;

  [[nodiscard]] bool runs_user_code() const {
    return !for_callbacks.empty() || !warnings.empty() || !events.empty();
  }
  [[nodiscard]] bool empty() const { return for_threads.empty() && !runs_user_code(); }
};

// The table of a client's commands across its streams, under the rules of docs/sessions.md.
// It has no clock, socket or thread, and never runs the application's code.
class Session {
 public:
  // Only a session that `traces` puts events in its news.
  explicit Session(Time now, bool traces = false) : traces_(traces), timer_at_(now) {}

  // From the application. Each recipient gets exactly one answer.
  void ask(const CommandPtr& command, Recipient recipient, Time now);
  void release(const CommandPtr& command, Millis keep, Recipient recipient, Time now);
  void fill(const CommandPtr& command, Value value, Recipient recipient, Time now);
  void cancel(const Command& command, Time now);
  // Cancels the waits and loses the holds. All else leaves the table within a release's wait.
  void close(Time now);

  // From the Link.
  void opened() { unanswered_ = 0; }
  void read(v1::SessionResponse& response, Time now);
  void broke(const Error& error, Time now);
  // Does nothing before timer_at().
  void tick(Time now);

  [[nodiscard]] Time timer_at() const { return timer_at_; }
  [[nodiscard]] bool empty() const { return table_.empty(); }
  [[nodiscard]] bool closed() const { return closed_; }
  // Set while the stream has been welcomed.
  [[nodiscard]] const std::optional<v1::Welcome>& welcome() const { return welcome_; }
  // Whether the stream must be given up.
  [[nodiscard]] bool broker_is_silent() const;
  // How many recipients have no answer yet.
  [[nodiscard]] size_t awaited() const { return awaited_; }

  // For others to take.
  std::deque<CommandPtr> outbox;
  bool heartbeat_due = false;
  News news;

 private:
  // These take a reference that must not be the one in the table, which they may erase.
  void on_event(const CommandPtr& command, v1::SessionEvent& event, Time sent_at, Time now);
  void on_grant(const CommandPtr& command, v1::Grant& grant, Time sent_at, Time now);
  void on_welcome(const v1::Welcome& welcome, Time now);
  void end(const CommandPtr& command, Command::Message message, Recipient recipient, Time now);
  void send(const CommandPtr& command);
  // Fails the command, and has the broker drop whatever it holds or awaits.
  void withdraw(const CommandPtr& command, Error error, Time give_up_at);
  void fail(const CommandPtr& command, Error error);
  void leave_unconfirmed(const CommandPtr& command, const Error& error);
  void lose(const CommandPtr& command);
  void report_loss(Command& command);
  // Tells the hook of a traced command's grant, or of its end.
  void trace(Command& command, const Outcome& outcome);
  void expect(Command& command, Recipient recipient);
  void answer(const CommandPtr& command, Outcome outcome);
  void finish(const CommandPtr& command, Outcome outcome);

  template <class Event>
  void take_validity(Command& command, const Event& event, Time sent_at);
  // When the timer has to act on the command.
  [[nodiscard]] Time due_at(const Command& command) const;
  // Those for which `wanted` is true, oldest first.
  template <class Wanted>
  [[nodiscard]] std::vector<CommandPtr> select(Wanted wanted) const;

  absl::flat_hash_map<int64_t, CommandPtr> table_;
  const bool traces_;
  Time now_;  // as last told, for the times in events
  int64_t last_id_ = 0;
  size_t awaited_ = 0;
  bool closed_ = false;
  std::optional<v1::Welcome> welcome_;
  std::string last_value_;  // for Cached.repeat

  Millis heartbeat_{1000};
  int unanswered_ = 0;  // heartbeats that have come due since the last response
  // A stream was given up for its silence, and the Link has sought a welcome ever since.
  bool silent_ = false;
  Time heartbeat_at_;
  Time timer_at_;
  Time excused_until_;
};

}  // namespace lockbroker::detail
