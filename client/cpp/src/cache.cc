// The Client's cache calls.

#include <exception>

#include "client/cpp/src/calls.h"
#include "client/cpp/src/printable.h"
#include "lockbroker/client.h"

namespace lockbroker {
namespace {

using detail::asking;
using detail::Command;
using detail::CommandPtr;
using detail::Millis;
using detail::new_command;
using detail::Recipient;
using detail::Runner;
using detail::Session;
using detail::Time;
using Message = Command::Message;
using RunnerPtr = std::shared_ptr<Runner>;

constexpr size_t kLongestFailure = 1000;

// While it lives, this thread is inside the loader of that key.
class Loading {
 public:
  Loading(const Runner& runner, std::string_view key)
      : runner_(&runner), key_(key), outer_(std::exchange(innermost, this)) {}
  Loading(const Loading&) = delete;
  Loading& operator=(const Loading&) = delete;
  ~Loading() { innermost = outer_; }

  static bool includes(const Runner& runner, std::string_view key) {
    for (const Loading* load = innermost; load != nullptr; load = load->outer_) {
      if (load->runner_ == &runner && load->key_ == key) return true;
    }
    return false;
  }

 private:
  static inline thread_local const Loading* innermost = nullptr;

  const Runner* runner_;
  std::string_view key_;
  const Loading* outer_;
};

CommandPtr new_load(const RunnerPtr& runner, std::string&& key, LoadOptions&& options) {
  CommandPtr command = new_command(runner, Message::kGetOrLoad, std::move(key),
                                   {.wait = options.wait, .cancel = std::move(options.cancel)});
  command->ttl = options.ttl;
  command->stale = options.stale;
  return command;
}

CommandPtr new_plain(const RunnerPtr& runner, Message message, std::string&& key) {
  return new_command(runner, message, std::move(key), {.wait = Millis(0)});
}

CommandPtr new_put(const RunnerPtr& runner, std::string&& key, std::string&& value,
                   const PutOptions& options) {
  CommandPtr command = new_plain(runner, Message::kPut, std::move(key));
  command->value = std::move(value);
  command->ttl = options.ttl;
  command->stale = options.stale;
  command->if_absent = options.if_absent;
  return command;
}

detail::Outcome await(const CommandPtr& command) { return command->runner->await(asking(command)); }

void start(const CommandPtr& command, Recipient&& done) {
  command->runner->start(asking(command), std::move(done));
}

// The Runner's action that ends a turn, with a failure's text if `failed`.
auto filling(const CommandPtr& command, Value& value, bool failed) {
  if (!command || std::exchange(command->let_go, true))
    throw std::logic_error("a load is filled once");
  return [&command, &value, failed](Session& session, Recipient&& recipient, Time now) {
    command->loader_failed = failed;
    session.fill(command, std::move(value), std::move(recipient), now);
  };
}

Value failure_text(std::string_view why) {
  return why.empty() ? "the loader gave no cause" : detail::abridged(why, kLongestFailure);
}

// Why the loader failed, inside a handler. Nothing if it was cancelled instead.
std::optional<std::string> current_failure(const std::stop_token& cancel) {
  // The unwinding of a cancelled thread is not a C++ exception.
  if (cancel.stop_requested() || !std::current_exception()) return std::nullopt;
  try {
    throw;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) return std::nullopt;
    return error.what();
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "";
  }
}

}  // namespace

bool Load::fill(Value value) {
  Runner::forbid_in_callback();
  const auto action = filling(turn_.command_, value, false);
  return turn_.command_->runner->await(action).stored;
}

void Load::fill_async(Value value, Callback<bool> done) {
  const CommandPtr command = turn_.command_;
  const auto action = filling(command, value, false);
  command->runner->start(action, std::move(done));
}

std::optional<Entry> Load::fail(std::string_view why) {
  Runner::forbid_in_callback();
  Value text = failure_text(why);
  const auto action = filling(turn_.command_, text, true);
  return turn_.command_->runner->await(action).entry();
}

void Load::fail_async(std::string_view why, Callback<std::optional<Entry>> done) {
  const CommandPtr command = turn_.command_;
  Value text = failure_text(why);
  const auto action = filling(command, text, true);
  command->runner->start(action, std::move(done));
}

Value Client::get_or_load(std::string key, const std::function<Value()>& loader,
                          LoadOptions options) {
  Lookup found = lookup(std::move(key), std::move(options));
  if (!found.load) return std::move(found.value);
  const Command& turn = *found.load->turn_.command_;
  // The loader's outcome is its caller's, whatever becomes of the fill.
  const auto quietly = [&](const auto& end_turn) {
    try {
      end_turn();
    } catch (const Error& error) {
      runner_->warn("the load of " + turn.name + " was not stored: " + error.what());
    }
  };
  Value value;
  try {
    const Loading loading(*runner_, turn.name);
    value = loader();
  } catch (...) {
    const std::optional<std::string> why = current_failure(turn.options.cancel);
    std::optional<Entry> stale;
    if (why) quietly([&] { stale = found.load->fail(*why); });
    if (!why || !stale) throw;
    runner_->warn("serving a stale value of " + turn.name + ", since its loader failed: " + *why);
    return std::move(stale->value);
  }
  quietly([&] { found.load->fill(value); });
  return value;
}

Lookup Client::lookup(std::string key, LoadOptions options) {
  if (Loading::includes(*runner_, key)) {
    throw Error(ErrorCode::kRefused,
                "the loader of " + key + " asked for its own key, and would wait for itself");
  }
  CommandPtr command = new_load(runner_, std::move(key), std::move(options));
  detail::Outcome outcome = await(command);
  return Command::lookup(std::move(command), std::move(outcome));
}

void Client::lookup_async(std::string key, LoadOptions options, Callback<Lookup> done) {
  start(new_load(runner_, std::move(key), std::move(options)), std::move(done));
}

std::optional<Entry> Client::get(std::string key) {
  return await(new_plain(runner_, Message::kGet, std::move(key))).entry();
}

void Client::get_async(std::string key, Callback<std::optional<Entry>> done) {
  start(new_plain(runner_, Message::kGet, std::move(key)), std::move(done));
}

bool Client::put(std::string key, std::string value, PutOptions options) {
  return await(new_put(runner_, std::move(key), std::move(value), options)).stored;
}

void Client::put_async(std::string key, std::string value, PutOptions options,
                       Callback<bool> done) {
  start(new_put(runner_, std::move(key), std::move(value), options), std::move(done));
}

void Client::invalidate(std::string key) {
  await(new_plain(runner_, Message::kInvalidate, std::move(key)));
}

void Client::invalidate_async(std::string key, Callback<> done) {
  start(new_plain(runner_, Message::kInvalidate, std::move(key)), std::move(done));
}

int64_t Client::clear(std::string prefix) {
  return await(new_plain(runner_, Message::kClear, std::move(prefix))).count;
}

void Client::clear_async(std::string prefix, Callback<int64_t> done) {
  start(new_plain(runner_, Message::kClear, std::move(prefix)), std::move(done));
}

}  // namespace lockbroker
