#include "client/cpp/src/session.h"

#include <algorithm>

#include "client/cpp/src/endpoint.h"
#include "common/utf8.h"

namespace lockbroker::detail {
namespace {

using namespace std::chrono_literals;
using State = Command::State;
using Message = Command::Message;

// How long a release waits for its answer, and a client that has stalled for a renewal.
constexpr Millis kPatience = 5s;
// How long a release tries to reach a broker.
constexpr Millis kEndingWait = 1min;
constexpr int kSilentHeartbeats = 3;

Error closed_error() { return {ErrorCode::kCancelled, "the client was closed"}; }
Error cancelled_error() { return {ErrorCode::kCancelled, "the call was cancelled"}; }

Time end_of_wait(const Command& command, Time now) {
  const Millis unset = command.message == Message::kGetOrLoad ? 0ms : Millis::max();
  const Millis wait = command.options.wait.value_or(unset);
  return wait.count() >= INT32_MAX ? Time::max() : now + std::max(wait, 0ms);
}

// What is wrong with a new command, if it is something that the broker cannot be left to refuse.
const char* flaw(const Command& command) {
  const LockOptions& options = command.options;
  // Protobuf refuses a whole request for one such string.
  if (!is_utf8(command.name) || !is_utf8(options.label) || !is_utf8(options.reentry_key) ||
      !std::ranges::all_of(options.extra_names, is_utf8) ||
      (options.task && !is_utf8(*options.task))) {
    return "names, keys, labels and tasks must be UTF-8";
  }
  if (command.ttl <= 0ms && command.ttl != kBrokersTtl) {
    return "ttl must be above zero; to keep a value for good, use kNeverExpires";
  }
  return nullptr;
}

Outcome outcome_of(v1::Cached& cached) {
  if (cached.absent()) return {.found = true};
  return {.found = true, .value = std::move(*cached.mutable_value())};
}

// For an event that ends a fill or a plain command.
Outcome outcome_of(v1::SessionEvent& event) {
  if (event.got().has_cached()) return outcome_of(*event.mutable_got()->mutable_cached());
  if (event.filled().has_stale()) return outcome_of(*event.mutable_filled()->mutable_stale());
  return {.stored = event.filled().stored(), .count = event.cleared().count()};
}

}  // namespace

template <class Wanted>
std::vector<CommandPtr> Session::select(Wanted wanted) const {
  std::vector<CommandPtr> commands;
  for (const auto& [id, command] : table_) {
    if (wanted(*command)) commands.push_back(command);
  }
  std::ranges::sort(commands, {}, &Command::id);
  return commands;
}

void Session::ask(const CommandPtr& command, Recipient recipient, Time now) {
  expect(*command, std::move(recipient));
  command->asked_at = now_ = now;
  command->traced = traces_ && command->message == Message::kAcquire;
  if (closed_) return finish(command, {closed_error()});
  if (command->options.cancel.stop_requested()) return finish(command, {cancelled_error()});
  if (const char* why = flaw(*command)) return finish(command, {Error(ErrorCode::kInvalid, why)});
  if (table_.empty()) silent_ = false;
  command->id = ++last_id_;
  command->give_up_at = end_of_wait(*command, now);
  table_.emplace(command->id, command);
  send(command);
}

void Session::release(const CommandPtr& command, Millis keep, Recipient recipient, Time now) {
  if (command->state == State::kHeld || command->state == State::kLost) {
    command->keep = keep;
    end(command, Message::kRelease, std::move(recipient), now);
  } else if (recipient.index() != 0) {  // a repeat
    news.for_callbacks.push_back({command, std::move(recipient), {}});
  }
}

void Session::fill(const CommandPtr& command, Value value, Recipient recipient, Time now) {
  command->value = std::move(value);
  end(command, Message::kFill, std::move(recipient), now);
}

void Session::end(const CommandPtr& command, Message message, Recipient recipient, Time now) {
  tick(now);
  expect(*command, std::move(recipient));
  if (command->lost) {
    finish(command, message == Message::kFill ? Outcome() : Outcome{command->lost_error()});
    if (closed_) return;
    message = Message::kRelease;
    command->overdue = true;
    table_.emplace(command->id, command);
  }
  command->state = State::kEnding;
  command->message = message;
  command->asked_at = now;
  command->give_up_at = now + kEndingWait;
  send(command);
}

void Session::cancel(const Command& command, Time now) {
  if (command.state != State::kAsking || command.id == 0) return;
  now_ = now;
  withdraw(CommandPtr(table_.at(command.id)), cancelled_error(), now + kEndingWait);
}

void Session::close(Time now) {
  now_ = now;
  closed_ = true;
  timer_at_ = std::min(timer_at_, now);
  for (const CommandPtr& command : select([](const Command&) { return true; })) {
    if (command->state == State::kHeld) {
      command->cause = closed_error().what();
      lose(command);
    } else if (command->lost || command->withdrawn) {
      command->give_up_at = now;
    } else if (command->state == State::kAsking && !command->is_plain()) {
      withdraw(command, closed_error(), now);
    }
  }
}

void Session::read(v1::SessionResponse& response, Time now) {
  now_ = now;
  unanswered_ = 0;
  const Time sent_at = std::min(now, Time(Millis(response.client_time_ms())));
  for (v1::SessionEvent& event : *response.mutable_events()) {
    if (event.has_welcome()) on_welcome(event.welcome(), now);
    if (event.has_cached() && !event.cached().repeat()) last_value_ = event.cached().value();
    const auto found = table_.find(event.id());
    if (found != table_.end()) on_event(CommandPtr(found->second), event, sent_at, now);
  }
}

void Session::on_welcome(const v1::Welcome& welcome, Time now) {
  welcome_ = welcome;
  silent_ = false;
  heartbeat_ = Millis(welcome.heartbeat_ms());
  heartbeat_at_ = now + heartbeat_;
  timer_at_ = std::min(timer_at_, heartbeat_at_);
  for (const CommandPtr& command : select([](const Command&) { return true; })) {
    // A broker lends a sticky lock only to a command that no other broker can have seen.
    if (command->sent) ++command->generation;
    command->again = true;
    send(command);
  }
}

template <class Event>
void Session::take_validity(Command& command, const Event& event, Time sent_at) {
  const Time deadline = sent_at + Millis(event.valid_ms());
  if (deadline < command.deadline.load()) return;
  command.deadline = deadline;
  command.grace = Millis(event.grace_ms());
  command.reaches_max_hold = event.reaches_max_hold();
  timer_at_ = std::min(timer_at_, due_at(command));
}

void Session::on_event(const CommandPtr& command, v1::SessionEvent& event, Time sent_at, Time now) {
  const State state = command->state;
  switch (event.kind_case()) {
    case v1::SessionEvent::kGranted:
      if (state == State::kAsking) on_grant(command, *event.mutable_granted(), sent_at, now);
      return;
    case v1::SessionEvent::kRenewed:
      if (state == State::kHeld) take_validity(*command, event.renewed(), sent_at);
      return;
    case v1::SessionEvent::kLost:
      if (state != State::kAsking && !command->lost) command->cause = event.lost().message();
      if (state == State::kHeld) lose(command);
      return;
    case v1::SessionEvent::kReleased:
      if (state != State::kEnding) return;
      if (event.released().was_held() || command->lost || command->withdrawn) {
        return finish(command, {});
      }
      if (command->cause.empty()) command->cause = "it had ended before its release";
      report_loss(*command);
      return finish(command, {command->lost_error()});
    case v1::SessionEvent::kFailed:
      return fail(command, status_error(event.failed().code(), event.failed().message(),
                                        Millis(event.failed().opens_in_ms())));
    case v1::SessionEvent::kCached:
      if (state == State::kHeld) return;
      if (event.cached().repeat() && !event.cached().absent())
        return finish(command, {.value = last_value_});
      return finish(command, outcome_of(*event.mutable_cached()));
    case v1::SessionEvent::kFilled:
    case v1::SessionEvent::kInvalidated:
    case v1::SessionEvent::kGot:
    case v1::SessionEvent::kCleared:
      if (state != State::kHeld) finish(command, outcome_of(event));
      return;
    default:
      return;
  }
}

void Session::on_grant(const CommandPtr& command, v1::Grant& grant, Time sent_at, Time now) {
  if (sent_at + Millis(grant.valid_ms()) <= now) {  // it may have passed to another
    ++command->generation;
    return send(command);
  }
  command->token = std::move(*grant.mutable_token());
  command->fence = grant.fence();
  for (const std::string& name : command->options.extra_names) {
    const auto extra = grant.extra_fences().find(name);
    command->extra_fences.push_back(extra == grant.extra_fences().end() ? grant.fence()
                                                                        : extra->second);
  }
  command->state = State::kHeld;
  take_validity(*command, grant, sent_at);
  answer(command, {.granted = true});
}

void Session::broke(const Error& error, Time now) {
  now_ = now;
  for (const CommandPtr& command : std::exchange(outbox, {})) command->queued = false;
  if (broker_is_silent()) {
    silent_ = true;
    timer_at_ = std::min(timer_at_, now);
  }
  if (std::exchange(welcome_, std::nullopt)) return;
  const bool lasting = error.code() == ErrorCode::kDenied || error.code() == ErrorCode::kInvalid ||
                       error.code() == ErrorCode::kRefused;
  const auto hopeless = [&](const Command& command) {
    return command.state != State::kHeld && (lasting || now >= command.give_up_at);
  };
  for (const CommandPtr& command : select(hopeless)) {
    if (command->state == State::kAsking) {
      withdraw(command, error, now + kEndingWait);
    } else {
      leave_unconfirmed(command, error);
      finish(command, {error});
    }
  }
}

void Session::tick(Time now) {
  now_ = now;
  if (now < timer_at_) return;
  if (now > timer_at_ + heartbeat_) excused_until_ = now + kPatience;
  if (now >= heartbeat_at_) {
    heartbeat_at_ = now + heartbeat_;
    heartbeat_due = true;
    unanswered_ = std::min(unanswered_, kSilentHeartbeats) + 1;
  }
  timer_at_ = heartbeat_at_;
  const auto is_due = [&](const Command& command) {
    const Time due = due_at(command);
    if (due > now) timer_at_ = std::min(timer_at_, due);
    return due <= now;
  };
  for (const CommandPtr& command : select(is_due)) {
    if (command->state == State::kHeld) {
      lose(command);
      command->message = Message::kAbandon;
      send(command);
      continue;
    }
    const Error silence(ErrorCode::kUnavailable, "no broker answered in time");
    if (command->state == State::kEnding) leave_unconfirmed(command, silence);
    if (closed_) {
      finish(command, {silence});
    } else if (command->state == State::kAsking) {
      withdraw(command, silence, now + kEndingWait);
    }
  }
}

bool Session::broker_is_silent() const { return unanswered_ > kSilentHeartbeats; }

Time Session::due_at(const Command& command) const {
  const State state = command.state;
  const Time deadline = command.deadline;
  if (state == State::kHeld) return std::clamp(excused_until_, deadline, deadline + command.grace);
  if (state == State::kAsking && silent_) return command.give_up_at;
  const bool limited = closed_ || (state == State::kEnding && !command.overdue);
  return limited ? command.asked_at + kPatience : Time::max();
}

void Session::send(const CommandPtr& command) {
  if (!welcome_) return;
  const bool is_new = command->state == State::kAsking || command->message == Message::kFill;
  // gRPC would refuse it by ending the stream, and each stream after it.
  if (const int most = welcome_->max_request_bytes();
      is_new && std::cmp_greater(command->bytes(), most)) {
    command->message = Message::kRelease;
    const std::string why = "the request, with its value, is larger than " + std::to_string(most);
    return withdraw(command, {ErrorCode::kInvalid, why + " bytes"}, command->give_up_at);
  }
  if (!std::exchange(command->queued, true)) outbox.push_back(command);
}

void Session::withdraw(const CommandPtr& command, Error error, Time give_up_at) {
  answer(command, {std::move(error)});
  if (!command->sent || command->is_plain()) {
    command->queued = false;
    return finish(command, {});
  }
  command->state = State::kEnding;
  command->withdrawn = command->overdue = true;
  command->give_up_at = give_up_at;
  send(command);
}

void Session::fail(const CommandPtr& command, Error error) {
  if (command->state == State::kHeld) {
    command->cause = error.what();
    return lose(command);
  }
  if (command->state == State::kEnding && error.code() == ErrorCode::kUnavailable) {
    leave_unconfirmed(command, error);
  }
  finish(command, {std::move(error)});
}

void Session::leave_unconfirmed(const CommandPtr& command, const Error& error) {
  if (std::exchange(command->overdue, true)) return;
  if (command->message == Message::kFill) return answer(command, {error});
  if (command->asked_at >= command->deadline.load()) {
    report_loss(*command);
    return answer(command, {command->lost_error()});
  }
  news.warnings.push_back(
      "the release of " + command->name +
      " is not confirmed, so it may last until its lease ends: " + error.what());
  answer(command, {});
}

void Session::lose(const CommandPtr& command) {
  command->state = State::kLost;
  table_.erase(command->id);
  report_loss(*command);
}

void Session::report_loss(Command& command) {
  command.lost = true;
  news.warnings.emplace_back(command.lost_error().what());
  if (command.on_loss.stop_possible()) news.losses.push_back(command.on_loss);
  if (command.traced) trace(command, {command.lost_error()});
}

void Session::trace(Command& command, const Outcome& outcome) {
  using Kind = LockEvent::Kind;
  LockEvent event{.name = command.name, .mode = command.options.mode, .fence = command.fence};
  if (outcome.granted || command.state == State::kAsking) {
    command.granted_at = now_;
    command.waited = now_ - command.asked_at;
    event.kind = outcome.granted ? Kind::kGranted : Kind::kNotGranted;
  } else {
    event.held = (command.state == State::kEnding ? command.asked_at : now_) - command.granted_at;
    event.kind = command.lost ? Kind::kLost : Kind::kReleased;
  }
  event.waited = command.waited;
  event.context = command.options.context;
  if (event.kind != Kind::kReleased) event.cause = outcome.error;
  command.traced = outcome.granted;
  news.events.push_back(std::move(event));
}

void Session::expect(Command& command, Recipient recipient) {
  command.recipient = std::move(recipient);
  if (command.recipient.index() != 0) ++awaited_;
}

void Session::answer(const CommandPtr& command, Outcome outcome) {
  if (command->traced) trace(*command, outcome);
  if (command->recipient.index() == 0) return;
  --awaited_;
  const bool blocked = std::holds_alternative<Blocked*>(command->recipient);
  auto& answers = blocked ? news.for_threads : news.for_callbacks;
  answers.push_back({command, std::exchange(command->recipient, {}), std::move(outcome)});
}

void Session::finish(const CommandPtr& command, Outcome outcome) {
  answer(command, std::move(outcome));
  command->state = State::kDone;
  table_.erase(command->id);
}

}  // namespace lockbroker::detail
