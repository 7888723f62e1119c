#include "client/cpp/src/ledger.h"

#include <algorithm>

#include "client/cpp/src/commands.h"
#include "client/cpp/src/endpoint.h"
#include "lockbroker/v1/broker.pb.h"

namespace lockbroker::detail {
namespace {

using namespace std::chrono_literals;
using Kind = Call::Kind;
using Phase = Call::Phase;

// An answer that is overdue is given up once the broker has been silent for this long.
constexpr Millis kPatience = 4s;
// Before asking again for a lock that the broker could not grant for now.
constexpr Millis kRetryPause = 200ms;
// How long a load that leaves its wait to the broker tries to reach one.
constexpr Millis kLoadConnectWait = 3s;
constexpr int kMaxBatch = 4096;
constexpr const char* kNotRenewed = "no renewal arrived in time";

const char* loss_cause(v1::Lost::Reason reason) {
  switch (reason) {
    case v1::Lost::REASON_UNREACHABLE:
      return "Redis confirmed no renewal in time";
    case v1::Lost::REASON_FORCED:
      return "it was released by force";
    case v1::Lost::REASON_MAX_HOLD:
      return "it reached its maximum hold time";
    case v1::Lost::REASON_SHUTDOWN:
      return "the broker shut down";
    default:
      return "Redis no longer has it";
  }
}

Time end_of_wait(const Call& call, Time now) {
  const auto& wait = call.options.wait;
  if (!wait) return call.kind == Kind::kLoad ? now + kLoadConnectWait : Time::max();
  return wait->count() >= INT32_MAX ? Time::max() : now + std::max(*wait, 0ms);
}

Error closed_error() { return {ErrorCode::kCancelled, "the client was closed"}; }
Error cancelled_error() { return {ErrorCode::kCancelled, "the call was cancelled"}; }

}  // namespace

Error lost_error(const Call& call) {
  return {ErrorCode::kLost,
          "lost the lock " + call.name + ": " + (call.loss != nullptr ? call.loss : kNotRenewed)};
}

void Ledger::ask(const CallPtr& call, Recipient recipient, Time now) {
  expect(*call, std::move(recipient));
  if (closed_) return finish(call, {closed_error()});
  if (call->options.cancel.stop_requested()) return finish(call, {cancelled_error()});
  if (auto defect = call->defect()) return finish(call, {std::move(defect)});
  call->id = ++last_id_;
  call->wait_ends = end_of_wait(*call, now);
  calls_.emplace(call->id, call);
  send(call, Phase::kAsking);
  await_question(*call);
}

void Ledger::release(const CallPtr& call, Millis keep, Recipient recipient, Time now) {
  if (call->phase != Phase::kHeld && call->phase != Phase::kLost) {
    if (recipient.index() != 0) news_.for_callbacks.push_back({call, std::move(recipient), {}});
    return;
  }
  expect(*call, std::move(recipient));
  call->keep = keep;
  if (!let_go(*call, now)) return withdraw(call, lost_error(*call));
  send(call, Phase::kReleasing);
  timers_.set(*call, now + kPatience);
}

void Ledger::fill(const CallPtr& call, Value value, Recipient recipient, Time now) {
  expect(*call, std::move(recipient));
  if (!let_go(*call, now)) {
    answer(call, {.stored = false});
    return withdraw(call, lost_error(*call));
  }
  call->value = std::move(value);
  if (auto defect = call->defect()) return withdraw(call, std::move(*defect));
  send(call, Phase::kFilling);
  timers_.set(*call, now + kPatience);
}

void Ledger::cancel(Call& call) {
  if (call.phase == Phase::kAsking) withdraw(CallPtr(calls_.at(call.id)), cancelled_error());
}

void Ledger::close() {
  closed_ = true;
  for (const CallPtr& call : calls_in_order()) {
    if (call->phase == Phase::kHeld) {
      lose(*call, "the client was closed");
    } else if (call->phase == Phase::kAsking && call->kind != Kind::kInvalidate) {
      withdraw(call, closed_error());
    }
  }
}

void Ledger::abandon() {
  abandoned_ = true;
  for (const CallPtr& call : calls_in_order()) finish(call, {closed_error()});
  outbox_.clear();
}

void Ledger::write(v1::SessionRequest& request, Time now) {
  request.set_client_time_ms(std::chrono::floor<Millis>(now.time_since_epoch()).count());
  request.set_takes_repeats(true);
  size_t bytes = 0;
  for (; !outbox_.empty() && request.commands_size() < kMaxBatch; outbox_.pop_front()) {
    Call& call = *outbox_.front();
    if (call.phase == Phase::kDone) continue;
    bytes += call.bytes();
    if (bytes > kMaxRequestBytes) break;
    write_command(call, now, *request.add_commands());
    call.queued = false;
    call.sent = true;
  }
}

void Ledger::read(v1::SessionResponse& response, Time now) {
  last_heard_ = now;
  outage_.reset();
  const Time sent_at = std::min(now, Time(Millis(response.client_time_ms())));
  for (v1::SessionEvent& event : *response.mutable_events()) {
    if (event.has_cached() && !event.cached().repeat()) last_value_ = event.cached().value();
    const auto found = calls_.find(event.id());
    if (found == calls_.end()) continue;
    Call& call = *found->second;
    if (call.phase != Phase::kHeld) {
      on_answer(CallPtr(found->second), event, sent_at, now);
    } else if (event.has_lost()) {
      lose(call, loss_cause(event.lost().reason()));
    } else if (!event.has_renewed()) {
      lose(call, "it was released by its token");
    } else if (!call.extend(sent_at + Millis(event.renewed().valid_ms()), now)) {
      lose(call, kNotRenewed);
    }
  }
}

void Ledger::on_answer(const CallPtr& call, v1::SessionEvent& event, Time sent_at, Time now) {
  switch (event.kind_case()) {
    case v1::SessionEvent::kGranted:
      return on_grant(call, *event.mutable_granted(), sent_at, now);
    case v1::SessionEvent::kFailed:
      return on_failure(call, event.failed(), now);
    case v1::SessionEvent::kLost:
      call->loss = loss_cause(event.lost().reason());
      return;
    case v1::SessionEvent::kReleased:
      if (event.released().was_held()) return finish(call, {});
      if (call->loss == nullptr) call->loss = loss_cause(v1::Lost::REASON_GONE);
      return finish(call, {lost_error(*call)});
    case v1::SessionEvent::kCached:
      if (event.cached().absent()) return finish(call, {});
      if (event.cached().repeat()) return finish(call, {.value = last_value_});
      return finish(call, {.value = std::move(*event.mutable_cached()->mutable_value())});
    case v1::SessionEvent::kFilled:
      return finish(call, {.stored = event.filled().stored()});
    case v1::SessionEvent::kInvalidated:
      return finish(call, {});
    default:
      return;
  }
}

void Ledger::on_grant(const CallPtr& call, v1::Grant& grant, Time sent_at, Time now) {
  call->token = std::move(*grant.mutable_token());
  if (call->phase != Phase::kAsking) return;  // withdrawn: its release is on the way
  const Time valid_until = sent_at + Millis(grant.valid_ms());
  if (valid_until <= now) {
    call->loss = "its grant was read too late";
    return withdraw(call, lost_error(*call));
  }
  call->fence = grant.fence();
  for (const std::string& name : call->options.extra_names) {
    const auto extra = grant.extra_fences().find(name);
    call->extra_fences.push_back(extra == grant.extra_fences().end() ? call->fence : extra->second);
  }
  call->phase = Phase::kHeld;
  call->valid_until = valid_until;
  timers_.set(*call, valid_until);
  answer(call, {.granted = true});
}

void Ledger::on_failure(const CallPtr& call, const v1::Failed& failed, Time now) {
  Error error = status_error(failed.code(), failed.message(), Millis(failed.opens_in_ms()));
  const bool unavailable = error.code() == ErrorCode::kUnavailable;
  if (call->phase == Phase::kAsking && call->kind == Kind::kLock && unavailable &&
      now + kRetryPause < call->wait_ends) {
    call->sent = false;
    timers_.set(*call, now + kRetryPause);
  } else if (call->phase == Phase::kReleasing && !unavailable && call->keep != 0ms) {
    // The broker refused the `keep`, and would go on renewing a hold that nobody has.
    call->keep = 0ms;
    withdraw(call, std::move(error));
    send(call, Phase::kReleasing);
  } else {
    finish(call, {std::move(error)});
  }
}

void Ledger::stream_ended(const Error& error, Time now) {
  stream_open_ = false;
  outage_ = error;
  for (const CallPtr& call : outbox_) call->queued = false;
  outbox_.clear();
  for (const CallPtr& call : calls_in_order()) on_stream_end(call, error, now);
}

void Ledger::on_stream_end(const CallPtr& call, const Error& error, Time now) {
  if (call->phase == Phase::kHeld) return lose(*call, "the stream to the broker broke");
  const bool may_retry = error.code() == ErrorCode::kUnavailable;
  if (may_retry && call->phase == Phase::kAsking && now < call->wait_ends) {
    send(call, Phase::kAsking);
    timers_.clear(*call);  // it may have been pausing before a retry
    if (call->wait_ends != Time::max()) timers_.set(*call, call->wait_ends);
  } else if (may_retry && !call->token.empty()) {
    call->by_token = true;
    call->sent = false;
    withdraw(call, error);
  } else {
    finish(call, {error});
  }
}

void Ledger::run_timers(Time now) {
  while (timers_.next() <= now) {
    Call& call = timers_.first();
    if (call.phase != Phase::kHeld) {
      timers_.clear(call);
      on_timer(CallPtr(calls_.at(call.id)), now);
    } else if (const Time until = call.valid_until; now < until) {
      timers_.set(call, until);  // renewals leave the heap alone
    } else {
      lose(call, kNotRenewed);
    }
  }
}

void Ledger::on_timer(const CallPtr& call, Time now) {
  const bool asking = call->phase == Phase::kAsking;
  if (asking && !call->sent && !call->queued) {  // the pause before a retry is over
    send(call, Phase::kAsking);
    return await_question(*call);
  }
  if (stream_open_) {
    if (asking && call->kind == Kind::kLoad && !call->options.wait) return;
    const Time due = std::max(last_heard_, asking ? call->wait_ends : last_heard_) + kPatience;
    if (now < due) return timers_.set(*call, due);
  }
  withdraw(call, outage_.value_or(Error(ErrorCode::kUnavailable, "the broker does not answer")));
}

void Ledger::withdraw(const CallPtr& call, Error error) {
  const bool unknown_to_broker = call->phase == Phase::kAsking && !call->sent;
  if (unknown_to_broker || abandoned_) return finish(call, {std::move(error)});
  answer(call, {std::move(error)});
  timers_.clear(*call);
  if (call->phase == Phase::kReleasing && call->sent) return;
  calls_.emplace(call->id, call);
  send(call, Phase::kReleasing);
}

void Ledger::send(const CallPtr& call, Phase phase) {
  call->phase = phase;
  call->sent = false;
  if (!std::exchange(call->queued, true)) outbox_.push_back(call);
}

void Ledger::expect(Call& call, Recipient recipient) {
  call.recipient = std::move(recipient);
  if (call.recipient.index() != 0) ++awaited_;
}

void Ledger::answer(const CallPtr& call, Outcome outcome) {
  if (call->recipient.index() == 0) return;
  --awaited_;
  const bool blocked = std::holds_alternative<Blocked*>(call->recipient);
  auto& answers = blocked ? news_.for_threads : news_.for_callbacks;
  answers.push_back({call, std::exchange(call->recipient, {}), std::move(outcome)});
}

void Ledger::finish(const CallPtr& call, Outcome outcome) {
  answer(call, std::move(outcome));
  call->phase = Phase::kDone;
  timers_.clear(*call);
  calls_.erase(call->id);
}

// The application's Hold, or the answer that will become it, keeps the call alive.
void Ledger::lose(Call& call, const char* cause) {
  call.phase = Phase::kLost;
  call.loss = cause;
  call.by_token = true;
  call.valid_until = Time::min();
  if (call.lost.stop_possible()) news_.losses.push_back(call.lost);
  timers_.clear(call);
  calls_.erase(call.id);
}

bool Ledger::let_go(Call& call, Time now) {
  if (call.phase == Phase::kHeld && !call.valid(now)) lose(call, kNotRenewed);
  call.valid_until = Time::min();
  return call.phase == Phase::kHeld;
}

void Ledger::await_question(Call& call) {
  if (call.wait_ends != Time::max()) timers_.set(call, call.wait_ends + kPatience);
}

std::vector<CallPtr> Ledger::calls_in_order() const {
  std::vector<std::pair<int64_t, CallPtr>> by_id(calls_.begin(), calls_.end());
  std::ranges::sort(by_id, {}, [](const auto& entry) { return entry.first; });
  std::vector<CallPtr> calls;
  calls.reserve(by_id.size());
  for (auto& entry : by_id) calls.push_back(std::move(entry.second));
  return calls;
}

}  // namespace lockbroker::detail
