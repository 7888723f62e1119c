#pragma once

#include <condition_variable>
#include <thread>

#include "client/cpp/src/link.h"

namespace lockbroker::detail {

// Shares a Session and its Link among any number of threads.
//
// One thread at a time polls the link. As a rule that is the runner's own, which alone runs the
// application's callbacks. But waking a thread costs as much as the rest of a call, so a blocking
// caller that is the only one polls for its own answer, and the runner's thread stays parked for a
// moment afterwards, in case that caller returns.
class Runner {
 public:
  // A client whose beacon is a socket from Beacon::listen(), which it takes over. Another process
  // that has a copy of the socket keeps the client's death from freeing its locks.
  static Client client_with_beacon(ClientOptions options, int beacon_socket);

  Runner(Endpoint endpoint, Warn warn, int beacon_socket);
  // Must be called, once, before the last owner goes. Later commands fail at once.
  void close();

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] static bool in_callback();
  // Throws std::logic_error where blocking would stop the thread that has to answer.
  static void forbid_in_callback();

  // Runs `action(session, recipient, now)` under the mutex.
  template <class Action>
  void start(const Action& action, Recipient&& recipient) {
    Lock lock(mutex_);
    action(session_, std::move(recipient), Clock::now());
    dispatch(lock);
  }

  // The same, with this thread as the recipient. Throws the outcome's error.
  Outcome await(const std::function<void(Session&, Recipient, Time)>& action);

  // Has it logged, as a callback.
  void warn(std::string message);
  [[nodiscard]] std::stop_token loss_token(Command& command);
  [[nodiscard]] Error loss_error(const Command& command);

 private:
  using Lock = Link::Lock;

  void run();
  void poll_for(const Blocked& blocked, Lock& lock);
  // Sends what the application has just queued, and has some thread attend to the rest.
  void dispatch(Lock& lock);
  void run_callbacks(Lock& lock, News& batch);
  void tell_hook(const LockEvent& event) const;
  void wake_threads(Lock& lock, std::vector<Answer>& batch);
  // True if that was possible: nothing is awaited or unsent.
  bool park();
  void unpark();

  const Endpoint endpoint_;
  const Warn warn_;
  std::mutex mutex_;
  Session session_{Clock::now(), endpoint_.options().on_event != nullptr};
  Link link_;

  bool has_poller_ = false;
  bool corked_ = false;       // callbacks are running, and their commands leave together
  bool standing_by_ = false;  // the runner's thread sleeps until a polling caller is done
  bool stopped_ = false;      // the runner's thread has ended
  Time parked_until_;
  std::condition_variable unparked_;
  std::thread thread_;
};

}  // namespace lockbroker::detail
