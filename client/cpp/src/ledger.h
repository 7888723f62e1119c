#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <stop_token>
#include <vector>

#include "client/cpp/src/call.h"
#include "client/cpp/src/timers.h"

namespace lockbroker::v1 {
class Failed;
class Grant;
class SessionEvent;
class SessionRequest;
class SessionResponse;
}  // namespace lockbroker::v1

namespace lockbroker::detail {

// What the application has yet to be told.
struct News {
  std::vector<Answer> for_threads;
  std::vector<Answer> for_callbacks;
  std::vector<std::stop_source> losses;

  [[nodiscard]] bool runs_user_code() const { return !for_callbacks.empty() || !losses.empty(); }
  [[nodiscard]] bool empty() const { return for_threads.empty() && !runs_user_code(); }
};

// The state of a client's calls, across its streams. It has no clock, socket or thread, and never
// runs the application's code: it queues commands for the stream and news for the application.
class Ledger {
 public:
  // From the application. Each recipient gets exactly one answer.
  void ask(const CallPtr& call, Recipient recipient, Time now);
  void release(const CallPtr& call, Millis keep, Recipient recipient, Time now);
  void fill(const CallPtr& call, Value value, Recipient recipient, Time now);
  void cancel(Call& call);
  // Cancels the waits and loses the holds. Releases, fills and invalidations go on.
  void close();
  // Ends those too.
  void abandon();

  // From the stream.
  void stream_opened() { stream_open_ = true; }
  void write(v1::SessionRequest& request, Time now);
  void read(v1::SessionResponse& response, Time now);
  void stream_ended(const Error& error, Time now);

  void run_timers(Time now);
  [[nodiscard]] Time next_timer() const { return timers_.next(); }

  [[nodiscard]] bool has_calls() const { return !calls_.empty(); }
  [[nodiscard]] bool has_commands() const { return !outbox_.empty(); }
  // How many recipients have no answer yet.
  [[nodiscard]] size_t awaited() const { return awaited_; }
  [[nodiscard]] News& news() { return news_; }
  [[nodiscard]] const News& news() const { return news_; }

 private:
  // These take a reference that must not be the one in `calls_`, which they may erase.
  void on_answer(const CallPtr& call, v1::SessionEvent& event, Time sent_at, Time now);
  void on_grant(const CallPtr& call, v1::Grant& grant, Time sent_at, Time now);
  void on_failure(const CallPtr& call, const v1::Failed& failed, Time now);
  void on_timer(const CallPtr& call, Time now);
  void on_stream_end(const CallPtr& call, const Error& error, Time now);
  // Fails the recipient, and has the broker drop whatever the call holds or awaits.
  void withdraw(const CallPtr& call, Error error);
  void send(const CallPtr& call, Call::Phase phase);
  void expect(Call& call, Recipient recipient);
  void answer(const CallPtr& call, Outcome outcome);
  void finish(const CallPtr& call, Outcome outcome);
  void lose(Call& call, const char* cause);
  // False if the hold is lost.
  bool let_go(Call& call, Time now);
  void await_question(Call& call);
  [[nodiscard]] std::vector<CallPtr> calls_in_order() const;

  absl::flat_hash_map<int64_t, CallPtr> calls_;  // all but those that are new, lost or done
  std::deque<CallPtr> outbox_;
  Timers timers_;
  News news_;
  std::string last_value_;  // for Cached.repeat
  int64_t last_id_ = 0;
  size_t awaited_ = 0;
  bool stream_open_ = false;
  bool closed_ = false;
  bool abandoned_ = false;
  Time last_heard_;
  std::optional<Error> outage_;  // why the last stream ended, until a broker is heard again
};

Error lost_error(const Call& call);

}  // namespace lockbroker::detail
