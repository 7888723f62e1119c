#include "client/cpp/src/runner.h"

#include <semaphore.h>

#include <algorithm>

namespace lockbroker::detail {
namespace {

constexpr Millis kPark{5};

thread_local bool running_callbacks = false;

}  // namespace

// A thread that waits for an outcome. Unlike std::binary_semaphore, a POSIX one does not spin,
// and may be destroyed as soon as its wait returns.
class Blocked {
 public:
  Blocked() { sem_init(&semaphore_, 0, 0); }
  Blocked(const Blocked&) = delete;
  Blocked& operator=(const Blocked&) = delete;
  ~Blocked() { sem_destroy(&semaphore_); }

  void wake(Outcome outcome) {
    outcome_ = std::move(outcome);
    answered_ = true;
    sem_post(&semaphore_);
  }
  [[nodiscard]] bool answered() const { return answered_; }
  Outcome wait() {
    while (sem_wait(&semaphore_) != 0) {  // interrupted by a signal
    }
    return std::move(outcome_);
  }

 private:
  sem_t semaphore_{};
  std::atomic<bool> answered_ = false;
  Outcome outcome_;
};

void Command::Cancel::operator()() const {
  command->runner->start(
      [this](Session& session, const Recipient&, Time now) { session.cancel(*command, now); }, {});
}

Runner::Runner(Endpoint endpoint, Warn warn, int beacon_socket)
    : endpoint_(std::move(endpoint)),
      warn_(std::move(warn)),
      link_(endpoint_, session_, beacon_socket),
      thread_([this] { run(); }) {}

void Runner::close() {
  Lock lock(mutex_);
  session_.close(Clock::now());
  link_.interrupt();
  unpark();
  lock.unlock();
  thread_.join();
}

bool Runner::in_callback() { return running_callbacks; }

void Runner::forbid_in_callback() {
  if (running_callbacks) throw std::logic_error("a blocking lockbroker call inside a callback");
}

Outcome Runner::await(const std::function<void(Session&, Recipient, Time)>& action) {
  forbid_in_callback();
  Blocked blocked;
  Lock lock(mutex_);
  const Time now = Clock::now();
  action(session_, &blocked, now);
  if (!has_poller_ && !session_.closed() && session_.awaited() == 1 && session_.news.empty()) {
    parked_until_ = now + kPark;
    poll_for(blocked, lock);
  } else {
    dispatch(lock);
  }
  lock.unlock();
  Outcome outcome = blocked.wait();
  if (outcome.error) outcome.error->raise();
  return outcome;
}

void Runner::warn(std::string message) {
  Lock lock(mutex_);
  session_.news.warnings.push_back(std::move(message));
  dispatch(lock);
}

std::stop_token Runner::loss_token(Command& command) {
  const Lock lock(mutex_);
  if (!command.on_loss.stop_possible()) {
    command.on_loss = std::stop_source();
    if (command.lost) command.on_loss.request_stop();  // no callback can be registered yet
  }
  return command.on_loss.get_token();
}

Error Runner::loss_error(const Command& command) {
  const Lock lock(mutex_);
  return command.lost_error();
}

void Runner::run() {
  News batch;
  Lock lock(mutex_);
  while (!session_.closed() || has_poller_ || link_.has_stream() || !session_.empty() ||
         !session_.news.empty()) {
    if (const auto left = parked_until_ - Clock::now(); left.count() > 0) {
      unparked_.wait_for(lock, left);
    } else if (has_poller_) {
      standing_by_ = true;
      unparked_.wait(lock);
      standing_by_ = false;
    } else {
      has_poller_ = true;
      if (session_.news.empty()) link_.poll(lock);
      run_callbacks(lock, batch);
      link_.flush(lock);
      has_poller_ = false;
      if (!session_.news.for_threads.empty()) park();
      wake_threads(lock, batch.for_threads);
    }
  }
  stopped_ = true;
}

void Runner::poll_for(const Blocked& blocked, Lock& lock) {
  thread_local std::vector<Answer> batch;
  has_poller_ = true;
  while (!blocked.answered() && !session_.news.runs_user_code() && !session_.closed()) {
    link_.flush(lock);
    if (session_.news.empty()) link_.poll(lock);
    wake_threads(lock, batch);
  }
  has_poller_ = false;
  if (!session_.news.empty() || !park()) {
    unpark();
  } else if (standing_by_) {
    unparked_.notify_one();
  }
}

void Runner::dispatch(Lock& lock) {
  if (stopped_) {
    News batch;
    run_callbacks(lock, batch);
    return wake_threads(lock, batch.for_threads);
  }
  if (corked_) return;
  if (link_.needs_stream() || !session_.news.empty()) link_.interrupt();
  if (!has_poller_) unpark();
  link_.flush(lock);
}

void Runner::run_callbacks(Lock& lock, News& batch) {
  if (!session_.news.runs_user_code()) return;
  batch.losses.swap(session_.news.losses);
  batch.warnings.swap(session_.news.warnings);
  batch.events.swap(session_.news.events);
  batch.for_callbacks.swap(session_.news.for_callbacks);
  corked_ = true;
  lock.unlock();
  const bool outer = std::exchange(running_callbacks, true);
  for (const std::stop_source& loss : std::exchange(batch.losses, {})) loss.request_stop();
  for (const std::string& warning : std::exchange(batch.warnings, {})) warn_(warning);
  for (const LockEvent& event : batch.events) tell_hook(event);
  batch.events.clear();
  for (Answer& answer : batch.for_callbacks) answer.deliver();
  batch.for_callbacks.clear();
  running_callbacks = outer;
  lock.lock();
  corked_ = false;
}

void Runner::tell_hook(const LockEvent& event) const try {
  endpoint_.options().on_event(event);
} catch (const std::exception& error) {
  warn_("the hook failed on an event of " + event.name + ": " + error.what());
} catch (...) {
  warn_("the hook failed on an event of " + event.name);
}

void Runner::wake_threads(Lock& lock, std::vector<Answer>& batch) {
  if (session_.news.for_threads.empty()) return;
  batch.swap(session_.news.for_threads);
  lock.unlock();
  for (Answer& answer : batch) {
    answer.command->on_cancel.reset();
    std::get<Blocked*>(answer.recipient)->wake(std::move(answer.outcome));
  }
  batch.clear();
  lock.lock();
}

bool Runner::park() {
  if (session_.closed() || session_.awaited() > 0 || !session_.outbox.empty() ||
      session_.news.runs_user_code()) {
    return false;
  }
  parked_until_ = std::min(Clock::now() + kPark, session_.timer_at());
  return true;
}

void Runner::unpark() {
  parked_until_ = {};
  unparked_.notify_one();
}

}  // namespace lockbroker::detail
