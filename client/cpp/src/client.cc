#include "lockbroker/client.h"

#include <algorithm>

#include "client/cpp/src/session.h"

namespace lockbroker {
namespace {

using detail::Call;
using detail::CallPtr;
using detail::Ledger;
using detail::Millis;
using detail::Recipient;
using detail::Session;
using detail::Time;

CallPtr new_call(const std::shared_ptr<Session>& session, Call::Kind kind, std::string&& name,
                 LockOptions&& options) {
  auto call = std::make_shared<Call>(session, kind, std::move(name), std::move(options));
  if (call->options.cancel.stop_possible()) {
    call->on_cancel.emplace(call->options.cancel, Call::Cancel{call.get()});
  }
  return call;
}

CallPtr new_load(const std::shared_ptr<Session>& session, std::string&& key,
                 LoadOptions&& options) {
  CallPtr call = new_call(session, Call::Kind::kLoad, std::move(key),
                          {.wait = options.wait, .cancel = std::move(options.cancel)});
  call->ttl = options.ttl;
  return call;
}

CallPtr new_invalidation(const std::shared_ptr<Session>& session, std::string&& key) {
  return new_call(session, Call::Kind::kInvalidate, std::move(key), {.wait = Millis(0)});
}

auto asking(const CallPtr& call) {
  return [&call](Ledger& ledger, Recipient&& recipient, Time now) {
    ledger.ask(call, std::move(recipient), now);
  };
}

auto releasing(const CallPtr& call, Millis keep) {
  call->let_go = true;
  return [&call, keep](Ledger& ledger, Recipient&& recipient, Time now) {
    ledger.release(call, keep, std::move(recipient), now);
  };
}

auto filling(const CallPtr& call, Value& value) {
  if (!call || std::exchange(call->let_go, true)) throw std::logic_error("a load is filled once");
  return [&call, &value](Ledger& ledger, Recipient&& recipient, Time now) {
    ledger.fill(call, std::move(value), std::move(recipient), now);
  };
}

Call& granted(const CallPtr& call) {
  if (!call) throw std::logic_error("this Hold was never granted, or was moved from");
  return *call;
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
  const Hold previous(std::exchange(call_, std::move(other.call_)));
  return *this;
}

Hold::~Hold() {
  if (!call_ || call_->let_go) return;
  if (Session::in_callback()) {
    release_async();
    return;
  }
  try {
    release();
  } catch (const Error&) {  // those who want to know call release()
  }
}

int64_t Hold::fence() const { return granted(call_).fence; }

int64_t Hold::fence(std::string_view name) const {
  const Call& call = granted(call_);
  if (name == call.name) return call.fence;
  const auto& names = call.options.extra_names;
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw std::out_of_range("the hold has no lock " + std::string(name));
  return call.extra_fences[static_cast<size_t>(found - names.begin())];
}

bool Hold::held() const { return call_ && call_->valid(detail::Clock::now()); }

void Hold::check() const {
  if (held()) return;
  if (!call_ || call_->let_go) Error(ErrorCode::kLost, "the hold was released").raise();
  call_->session->loss_error(*call_).raise();
}

std::stop_token Hold::lost() const { return granted(call_).session->loss_token(*call_); }

void Hold::release(Millis keep) {
  if (!call_ || call_->let_go) return;
  Session::forbid_in_callback();
  call_->session->await(releasing(call_, keep));
}

void Hold::release_async(Callback<> done, Millis keep) {
  // `done` may destroy this Hold, on another thread, before start() returns.
  const CallPtr call = call_;
  granted(call).session->start(releasing(call, keep), done ? std::move(done) : Recipient());
}

bool Load::fill(Value value) {
  Session::forbid_in_callback();
  const auto command = filling(turn_.call_, value);
  return turn_.call_->session->await(command).stored;
}

void Load::fill_async(Value value, Callback<bool> done) {
  const CallPtr call = turn_.call_;
  const auto command = filling(call, value);
  call->session->start(command, std::move(done));
}

Client::Client(ClientOptions options) : session_(std::make_shared<Session>(std::move(options))) {}

Client::~Client() { session_->close(); }

Hold Client::lock(std::string name, LockOptions options) {
  CallPtr call = new_call(session_, Call::Kind::kLock, std::move(name), std::move(options));
  call->session->await(asking(call));
  return Call::hold(std::move(call));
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
  const CallPtr call = new_call(session_, Call::Kind::kLock, std::move(name), std::move(options));
  call->session->start(asking(call), std::move(done));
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
  CallPtr call = new_load(session_, std::move(key), std::move(options));
  detail::Outcome outcome = call->session->await(asking(call));
  return Call::lookup(std::move(call), std::move(outcome));
}

void Client::lookup_async(std::string key, LoadOptions options, Callback<Lookup> done) {
  const CallPtr call = new_load(session_, std::move(key), std::move(options));
  call->session->start(asking(call), std::move(done));
}

void Client::invalidate(std::string key) {
  const CallPtr call = new_invalidation(session_, std::move(key));
  call->session->await(asking(call));
}

void Client::invalidate_async(std::string key, Callback<> done) {
  const CallPtr call = new_invalidation(session_, std::move(key));
  call->session->start(asking(call), std::move(done));
}

}  // namespace lockbroker
