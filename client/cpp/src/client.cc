#include "lockbroker/client.h"

#include <algorithm>
#include <cstdio>

#include "client/cpp/src/calls.h"
#include "client/cpp/src/identity.h"
#include "client/cpp/src/printable.h"

namespace lockbroker {
namespace {

using detail::asking;
using detail::Command;
using detail::CommandPtr;
using detail::Millis;
using detail::Recipient;
using detail::Runner;
using detail::Session;
using detail::Time;

void warn_on_stderr(std::string_view message) {
  std::fputs(("lockbroker: warning: " + detail::printable(message) + "\n").c_str(), stderr);
}

std::shared_ptr<Runner> new_runner(ClientOptions options, std::optional<int> beacon_socket) {
  Warn warn = options.warn ? std::move(options.warn) : warn_on_stderr;
  detail::Endpoint endpoint(std::move(options));
  return std::make_shared<Runner>(std::move(endpoint), std::move(warn),
                                  beacon_socket ? *beacon_socket : detail::Beacon::listen());
}

CommandPtr new_acquire(const std::shared_ptr<Runner>& runner, std::string&& name,
                       LockOptions&& options) {
  if (!options.sticky) options.sticky = runner->endpoint().options().sticky;
  return new_command(runner, Command::Message::kAcquire, std::move(name), std::move(options));
}

auto releasing(const CommandPtr& command, Millis keep) {
  command->let_go = true;
  return [&command, keep](Session& session, Recipient&& recipient, Time now) {
    session.release(command, keep, std::move(recipient), now);
  };
}

Command& granted(const CommandPtr& command) {
  if (!command) throw std::logic_error("this Hold was never granted, or was moved from");
  return *command;
}

}  // namespace

void Error::raise() const {
  switch (code_) {
    case ErrorCode::kBusy:
      throw BusyError(*this);
    case ErrorCode::kLost:
      throw LostError(*this);
    case ErrorCode::kUnavailable:
      throw UnavailableError(*this);
    case ErrorCode::kCancelled:
      throw CancelledError(*this);
    case ErrorCode::kLoadFailed:
      throw LoadFailedError(*this);
    default:
      throw Error(*this);
  }
}

Hold& Hold::operator=(Hold&& other) noexcept {
  const Hold previous(std::exchange(command_, std::move(other.command_)));
  return *this;
}

Hold::~Hold() {
  if (!command_ || command_->let_go) return;
  if (Runner::in_callback()) {
    release_async();
    return;
  }
  try {
    release();
  } catch (const Error&) {  // those who want to know call release()
  }
}

int64_t Hold::fence() const { return granted(command_).fence; }

int64_t Hold::fence(std::string_view name) const {
  const Command& command = granted(command_);
  if (name == command.name) return command.fence;
  const auto& names = command.options.extra_names;
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw std::out_of_range("the hold has no lock " + std::string(name));
  return command.extra_fences[static_cast<size_t>(found - names.begin())];
}

bool Hold::held() const { return command_ && command_->valid(detail::Clock::now()); }

void Hold::check() const {
  if (held()) return;
  if (!command_ || command_->let_go) Error(ErrorCode::kLost, "the hold was released").raise();
  command_->runner->loss_error(*command_).raise();
}

std::stop_token Hold::lost() const { return granted(command_).runner->loss_token(*command_); }

void Hold::release(Millis keep) {
  if (!command_ || command_->let_go) return;
  Runner::forbid_in_callback();
  command_->runner->await(releasing(command_, keep));
}

void Hold::release_async(Callback<> done, Millis keep) {
  // `done` may destroy this Hold, on another thread, before start() returns.
  const CommandPtr command = command_;
  granted(command).runner->start(releasing(command, keep), done ? std::move(done) : Recipient());
}

Client::Client(ClientOptions options) : runner_(new_runner(std::move(options), std::nullopt)) {}

Client Runner::client_with_beacon(ClientOptions options, int beacon_socket) {
  return Client(new_runner(std::move(options), beacon_socket));
}

Client::~Client() { runner_->close(); }

Hold Client::lock(std::string name, LockOptions options) {
  if (!options.task) options.task = detail::this_task();
  CommandPtr command = new_acquire(runner_, std::move(name), std::move(options));
  command->runner->await(asking(command));
  return Command::hold(std::move(command));
}

std::optional<Hold> Client::try_lock(std::string name, LockOptions options) {
  options.wait = options.wait.value_or(Millis(0));
  try {
    return lock(std::move(name), std::move(options));
  } catch (const BusyError&) {
    return std::nullopt;
  }
}

void Client::lock_async(std::string name, LockOptions options, Callback<Hold> done) {
  const CommandPtr command = new_acquire(runner_, std::move(name), std::move(options));
  command->runner->start(asking(command), std::move(done));
}

Hold Client::campaign(std::string name, std::string label, std::stop_token cancel) {
  return lock(std::move(name),
              {.label = std::move(label), .cancel = std::move(cancel), .sticky = false});
}

}  // namespace lockbroker
