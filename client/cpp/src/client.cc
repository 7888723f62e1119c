#include "lockbroker/client.h"

#include <algorithm>
#include <cstdio>

#include "client/cpp/src/printable.h"
#include "client/cpp/src/runner.h"

namespace lockbroker {
namespace {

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

CommandPtr new_command(const std::shared_ptr<Runner>& runner, Command::Message message,
                       std::string&& name, LockOptions&& options) {
  auto command = std::make_shared<Command>(runner, message, std::move(name), std::move(options));
  if (command->options.cancel.stop_possible()) {
    command->on_cancel.emplace(command->options.cancel, Command::Cancel{command.get()});
  }
  return command;
}

CommandPtr new_load(const std::shared_ptr<Runner>& runner, std::string&& key,
                    LoadOptions&& options) {
  CommandPtr command = new_command(runner, Command::Message::kGetOrLoad, std::move(key),
                                   {.wait = options.wait, .cancel = std::move(options.cancel)});
  command->ttl = options.ttl;
  return command;
}

CommandPtr new_invalidation(const std::shared_ptr<Runner>& runner, std::string&& key) {
  return new_command(runner, Command::Message::kInvalidate, std::move(key), {.wait = Millis(0)});
}

auto asking(const CommandPtr& command) {
  return [&command](Session& session, Recipient&& recipient, Time now) {
    session.ask(command, std::move(recipient), now);
  };
}

auto releasing(const CommandPtr& command, Millis keep) {
  command->let_go = true;
  return [&command, keep](Session& session, Recipient&& recipient, Time now) {
    session.release(command, keep, std::move(recipient), now);
  };
}

auto filling(const CommandPtr& command, Value& value) {
  if (!command || std::exchange(command->let_go, true))
    throw std::logic_error("a load is filled once");
  return [&command, &value](Session& session, Recipient&& recipient, Time now) {
    session.fill(command, std::move(value), std::move(recipient), now);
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

bool Load::fill(Value value) {
  Runner::forbid_in_callback();
  const auto action = filling(turn_.command_, value);
  return turn_.command_->runner->await(action).stored;
}

void Load::fill_async(Value value, Callback<bool> done) {
  const CommandPtr command = turn_.command_;
  const auto action = filling(command, value);
  command->runner->start(action, std::move(done));
}

Client::Client(ClientOptions options) : runner_(new_runner(std::move(options), std::nullopt)) {}

Client Runner::client_with_beacon(ClientOptions options, int beacon_socket) {
  return Client(new_runner(std::move(options), beacon_socket));
}

Client::~Client() { runner_->close(); }

Hold Client::lock(std::string name, LockOptions options) {
  CommandPtr command =
      new_command(runner_, Command::Message::kAcquire, std::move(name), std::move(options));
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
  const CommandPtr command =
      new_command(runner_, Command::Message::kAcquire, std::move(name), std::move(options));
  command->runner->start(asking(command), std::move(done));
}

Hold Client::campaign(std::string name, std::string label, std::stop_token cancel) {
  return lock(std::move(name), {.label = std::move(label), .cancel = std::move(cancel)});
}

Value Client::get_or_load(std::string key, const std::function<Value()>& loader,
                          LoadOptions options) {
  Lookup found = lookup(std::move(key), std::move(options));
  if (!found.load) return std::move(found.value);
  Value value = loader();
  try {
    found.load->fill(value);
  } catch (const UnavailableError&) {  // the value is good, whether or not it was stored
  }
  return value;
}

Lookup Client::lookup(std::string key, LoadOptions options) {
  CommandPtr command = new_load(runner_, std::move(key), std::move(options));
  detail::Outcome outcome = command->runner->await(asking(command));
  return Command::lookup(std::move(command), std::move(outcome));
}

void Client::lookup_async(std::string key, LoadOptions options, Callback<Lookup> done) {
  const CommandPtr command = new_load(runner_, std::move(key), std::move(options));
  command->runner->start(asking(command), std::move(done));
}

void Client::invalidate(std::string key) {
  const CommandPtr command = new_invalidation(runner_, std::move(key));
  command->runner->await(asking(command));
}

void Client::invalidate_async(std::string key, Callback<> done) {
  const CommandPtr command = new_invalidation(runner_, std::move(key));
  command->runner->start(asking(command), std::move(done));
}

}  // namespace lockbroker
