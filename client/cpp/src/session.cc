#include "client/cpp/src/session.h"

#include <semaphore.h>

#include <algorithm>

namespace lockbroker::detail {
namespace {

using namespace std::chrono_literals;

// The broker needs fresh readings of our clock. It also bounds each poll, so that a timer that
// another thread sets, always further off, needs no wake-up.
constexpr Millis kHeartbeat = 1s;
constexpr Millis kPark = 5ms;
constexpr Millis kMinBackoff = 50ms;
constexpr Millis kMaxBackoff = 1s;
constexpr Millis kCloseGrace = 2s;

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

void Call::Cancel::operator()() const {
  call->session->start([this](Ledger& ledger, const Recipient&, Time) { ledger.cancel(*call); },
                       {});
}

Session::Session(ClientOptions options)
    : endpoint_(std::move(options)), transport_(std::in_place, endpoint_) {
  thread_ = std::thread([this] { run(); });
}

void Session::close() {
  Lock lock(mutex_);
  close_by_ = Clock::now() + kCloseGrace;
  reconnect_at_ = {};
  ledger_.close();
  if (poller_waiting_) transport_->interrupt();
  unpark();
  lock.unlock();
  thread_.join();
}

bool Session::in_callback() { return running_callbacks; }

void Session::forbid_in_callback() {
  if (running_callbacks) throw std::logic_error("a blocking lockbroker call inside a callback");
}

Outcome Session::await(const std::function<void(Ledger&, Recipient, Time)>& command) {
  forbid_in_callback();
  Blocked blocked;
  Lock lock(mutex_);
  const Time now = Clock::now();
  command(ledger_, &blocked, now);
  if (!has_poller_ && !close_by_ && ledger_.awaited() == 1 && ledger_.news().empty()) {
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

std::stop_token Session::loss_token(Call& call) {
  const Lock lock(mutex_);
  if (!call.lost.stop_possible()) {
    call.lost = std::stop_source();
    if (call.loss != nullptr) call.lost.request_stop();  // no callback can be registered yet
  }
  return call.lost.get_token();
}

Error Session::loss_error(const Call& call) {
  const Lock lock(mutex_);
  return lost_error(call);
}

void Session::run() {
  News batch;
  Lock lock(mutex_);
  while (has_poller_ || !finished()) {
    if (Clock::now() < parked_until_) {
      unparked_.wait_until(lock, Time(parked_until_));
    } else if (has_poller_) {
      standing_by_ = true;
      unparked_.wait(lock);
      standing_by_ = false;
    } else {
      has_poller_ = true;
      if (ledger_.news().empty()) poll(lock);
      run_callbacks(lock, batch);
      flush(lock);
      has_poller_ = false;
      if (!ledger_.news().for_threads.empty()) park();
      wake_threads(lock, batch.for_threads);
    }
  }
  unparked_.wait(lock, [this] { return writers_ == 0; });
  ledger_.abandon();
  while (!ledger_.news().empty()) {
    run_callbacks(lock, batch);
    wake_threads(lock, batch.for_threads);
  }
  transport_.reset();
}

bool Session::finished() const {
  if (!close_by_) return false;
  if (Clock::now() >= *close_by_) return true;
  const bool gave_up = last_failure_ + kCloseGrace >= *close_by_;
  return !transport_->has_stream() && (gave_up || !ledger_.has_calls());
}

void Session::poll_for(const Blocked& blocked, Lock& lock) {
  thread_local std::vector<Answer> batch;
  has_poller_ = true;
  reconnect_at_ = std::min(reconnect_at_, last_failure_ + kMinBackoff);
  while (!blocked.answered() && !ledger_.news().runs_user_code() && !close_by_) {
    flush(lock);
    if (ledger_.news().empty()) poll(lock);
    wake_threads(lock, batch);
  }
  has_poller_ = false;
  if (!ledger_.news().empty() || !park()) {
    unpark();
  } else if (standing_by_) {
    unparked_.notify_one();
  }
}

void Session::poll(Lock& lock) {
  Time now = Clock::now();
  if (!transport_->has_stream() && ledger_.has_commands() && now >= reconnect_at_) {
    try {
      transport_->connect();
    } catch (const Error& error) {
      return on_stream_end(Error(ErrorCode::kUnavailable, error.what()), now);
    }
  }
  const Time deadline = next_deadline(now);
  poller_waiting_ = true;
  lock.unlock();
  const auto completion = transport_->wait(deadline);
  lock.lock();
  poller_waiting_ = false;
  now = Clock::now();
  switch (completion ? transport_->complete(*completion) : Transport::Event::kNothing) {
    case Transport::Event::kOpened:
      ledger_.stream_opened();
      break;
    case Transport::Event::kResponse:
      backoff_ = 0ms;
      ledger_.read(transport_->response(), now);
      break;
    case Transport::Event::kEnded:
      on_stream_end(transport_->end_error(), now);
      break;
    case Transport::Event::kNothing:
      break;
  }
  ledger_.run_timers(now);
}

void Session::on_stream_end(const Error& error, Time now) {
  ledger_.stream_ended(error, now);
  backoff_ = std::clamp(backoff_ * 2, kMinBackoff, kMaxBackoff);
  last_failure_ = now;
  reconnect_at_ = now + backoff_;
}

Time Session::next_deadline(Time now) const {
  Time deadline =
      std::min({now + kHeartbeat, ledger_.next_timer(), close_by_.value_or(Time::max())});
  if (transport_->writable() && ledger_.has_commands()) return now;
  if (transport_->writable() && close_by_ && !ledger_.has_calls()) return now;
  if (transport_->writable() && ledger_.has_calls()) return std::min(deadline, heartbeat_due_);
  if (!transport_->has_stream() && ledger_.has_commands()) return std::min(deadline, reconnect_at_);
  return deadline;
}

void Session::dispatch(Lock& lock) {
  if (corked_) return;
  if (!transport_) {
    News batch;
    run_callbacks(lock, batch);
    return wake_threads(lock, batch.for_threads);
  }
  const bool must_connect = !transport_->has_stream() && ledger_.has_commands();
  if (must_connect) reconnect_at_ = std::min(reconnect_at_, last_failure_ + kMinBackoff);
  if (poller_waiting_ && (must_connect || !ledger_.news().empty())) transport_->interrupt();
  if (!has_poller_) unpark();
  if (!close_by_) flush(lock);  // while closing, only the session's thread uses the transport
}

void Session::flush(Lock& lock) {
  if (!transport_->writable()) return;
  const Time now = Clock::now();
  if (ledger_.has_commands() || (ledger_.has_calls() && now >= heartbeat_due_)) {
    ledger_.write(transport_->begin_write(), now);
    heartbeat_due_ = now + kHeartbeat;
    ++writers_;
    lock.unlock();
    transport_->write();
    lock.lock();
    if (--writers_ == 0 && close_by_) unparked_.notify_one();
  } else if (close_by_ && !ledger_.has_calls() && ledger_.news().empty()) {
    // This frees the holds, so the application has been told of their loss first.
    transport_->half_close();
  }
}

void Session::run_callbacks(Lock& lock, News& batch) {
  if (!ledger_.news().runs_user_code()) return;
  batch.losses.swap(ledger_.news().losses);
  batch.for_callbacks.swap(ledger_.news().for_callbacks);
  corked_ = transport_.has_value();
  lock.unlock();
  const bool outer = std::exchange(running_callbacks, true);
  for (const std::stop_source& loss : batch.losses) loss.request_stop();
  for (Answer& answer : batch.for_callbacks) answer.deliver();
  batch.losses.clear();
  batch.for_callbacks.clear();
  running_callbacks = outer;
  lock.lock();
  corked_ = false;
}

void Session::wake_threads(Lock& lock, std::vector<Answer>& batch) {
  if (ledger_.news().for_threads.empty()) return;
  batch.swap(ledger_.news().for_threads);
  lock.unlock();
  for (Answer& answer : batch) {
    answer.call->on_cancel.reset();
    std::get<Blocked*>(answer.recipient)->wake(std::move(answer.outcome));
  }
  batch.clear();
  lock.lock();
}

bool Session::park() {
  if (close_by_ || ledger_.awaited() > 0 || ledger_.has_commands() ||
      ledger_.news().runs_user_code()) {
    return false;
  }
  parked_until_ = std::min(Clock::now() + kPark, ledger_.next_timer());
  return true;
}

void Session::unpark() {
  parked_until_ = {};
  unparked_.notify_one();
}

}  // namespace lockbroker::detail
