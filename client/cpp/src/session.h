#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/cpp/src/call.h"
#include "client/cpp/src/endpoint.h"
#include "client/cpp/src/ledger.h"
#include "client/cpp/src/transport.h"

namespace lockbroker::detail {

// Joins a Ledger to a Transport, for any number of threads.
//
// One thread at a time polls the transport. As a rule that is the session's own, which alone runs
// the application's callbacks. But waking a thread costs as much as the rest of a call, so a
// blocking caller that is the only one polls for its own answer, and the session's thread stays
// parked for a moment afterwards, in case that caller returns.
class Session {
 public:
  explicit Session(ClientOptions options);
  // Must be called, once, before the last owner goes. Later commands fail at once.
  void close();

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] static bool in_callback();
  // Throws std::logic_error where blocking would stop the thread that has to answer.
  static void forbid_in_callback();

  // Runs `command(ledger, recipient, now)` under the mutex.
  template <class Command>
  void start(const Command& command, Recipient&& recipient) {
    std::unique_lock lock(mutex_);
    command(ledger_, std::move(recipient), Clock::now());
    dispatch(lock);
  }

  // The same, with this thread as the recipient. Throws the outcome's error.
  Outcome await(const std::function<void(Ledger&, Recipient, Time)>& command);

  [[nodiscard]] std::stop_token loss_token(Call& call);
  [[nodiscard]] Error loss_error(const Call& call);

 private:
  using Lock = std::unique_lock<std::mutex>;

  void run();
  void poll_for(const Blocked& blocked, Lock& lock);
  // Waits for one completion or timer, and handles it.
  void poll(Lock& lock);
  void on_stream_end(const Error& error, Time now);
  [[nodiscard]] Time next_deadline(Time now) const;
  // Sends what the application has just queued, and has some thread attend to the rest.
  void dispatch(Lock& lock);
  void flush(Lock& lock);
  void run_callbacks(Lock& lock, News& batch);
  void wake_threads(Lock& lock, std::vector<Answer>& batch);
  // True if that was possible: nothing is awaited or unsent.
  bool park();
  void unpark();
  [[nodiscard]] bool finished() const;

  const Endpoint endpoint_;
  std::mutex mutex_;
  Ledger ledger_;
  std::optional<Transport> transport_;  // unset once closed

  bool has_poller_ = false;
  bool poller_waiting_ = false;  // inside Transport::wait
  int writers_ = 0;              // threads inside Transport::write
  bool corked_ = false;          // callbacks are running, and their commands leave together
  bool standing_by_ = false;     // the session's thread sleeps until a polling caller is done
  Time parked_until_;
  std::condition_variable unparked_;

  Time heartbeat_due_;
  Time last_failure_;
  Time reconnect_at_;
  Millis backoff_{0};
  std::optional<Time> close_by_;
  std::thread thread_;
};

}  // namespace lockbroker::detail
