#include "server/api/call.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <climits>

#include "server/api/session.h"

namespace lockbroker::api {
namespace {

constexpr size_t kBytesPerCall = size_t{16} << 10;
// Less than a call that is at work takes, so that the budget refuses those first.
constexpr size_t kLeastBytesPerCall = size_t{14} << 10;

}  // namespace

int Service::most_calls() const {
  return static_cast<int>(std::min<size_t>(memory.budget() / kLeastBytesPerCall, INT_MAX));
}

Call::Call(Endpoint& endpoint) : endpoint_(endpoint), service_(endpoint.service) {
  memory = &service_.memory;
  // gRPC returns this tag only for a call that begins.
  context_.AsyncNotifyWhenDone(tag(kDone));
}

void* Call::tag(Step step) {
  ++references_;
  writing_ = writing_ || step == kWritten;
  return &tags_[step];
}

void* Call::finishing_tag() {
  finished_ = true;
  return tag(kWritten);
}

void Call::unref() {
  if (--references_ == 0) delete this;
}

void Call::dispatch(void* tag, bool ok) {
  if (tag == nullptr) return;  // a wake-up for the queue's thread, which flush() may take too
  const auto [call, step] = *static_cast<Tag*>(tag);
  const Time now = Clock::now();
  if (step == kAccepted && ok) {
    call->on_accepted(now);
  } else if (step == kAccepted) {
    --call->references_;  // that of kDone
  } else if (step == kRead) {
    call->on_read(ok, now);
  } else if (step == kDone) {
    call->on_done(now);
  } else if (call->is_open()) {
    call->writing_ = !ok;  // a failed write is the last
    call->writing_since_ = Time::max();
    call->service_.broker.wake_stalled(*call, now);
    call->on_written();
    if (call->has_events() || call->ending_) call->flush_soon();
  }
  call->unref();
}

void Call::on_accepted(Time now) {
  if (endpoint_.closed) return;
  accept_next();
  // Its end may be reported before its beginning.
  if (done_) return;
  service_.calls.insert(this);
  memory->note(kBytesPerCall);
  const std::optional<Terms> terms = identify();
  if (!terms) return end_with({grpc::UNIMPLEMENTED, "this broker has no such method"});
  if (grpc::Status denial =
          check_access(context_, terms->access, endpoint_.local, service_.settings.auth);
      !denial.ok()) {
    return end_with(std::move(denial));
  }
  if (service_.stopping) return shut_down(now);
  if (memory->is_full() && !terms->is_upkeep) return refuse_for_memory();
  terms->streams ? begin_stream(now) : begin(now);
}

void Call::refuse_for_memory() {
  ++service_.stats.refusals[static_cast<size_t>(Refusal::kLimit)];
  end_with({grpc::RESOURCE_EXHAUSTED, core::out_of_memory(*memory).message});
}

void Call::shed(Time now) {
  if (done_ || endpoint_.closed || !tasks.empty()) return;
  if (writing_) {
    writing_since_ = std::min(writing_since_, now);
    // No status could get past what its client does not read.
    if (now > writing_since_ + service_.settings.lease) return context_.TryCancel();
  }
  if (is_open() && !is_ending() && is_dispensable(now)) refuse_for_memory();
}

std::optional<grpc::Slice> Call::take_received(const google::protobuf::Descriptor& type) {
  grpc::Slice bytes;
  const bool whole =
      received_.TrySingleSlice(&bytes).ok() || received_.DumpToSingleSlice(&bytes).ok();
  received_.Clear();
  if (!whole) {
    end_with({grpc::INVALID_ARGUMENT, "a message cannot be read"});
    return std::nullopt;
  }
  memory->note(2 * bytes.size());
  // Counting the fields takes time, so that is for when they could be too many.
  if (bytes.size() < MemoryBudget::kLarge ||
      memory->has_room_for(bytes.size() * kMostCostPerByte) ||
      memory->has_room_for(cost_of_parsing(text_of(bytes), type))) {
    return bytes;
  }
  refuse_for_memory();
  return std::nullopt;
}

void Call::begin_stream(Time now) {
  if (service_.streams >= service_.settings.limits.streams) {
    ++service_.stats.refusals[static_cast<size_t>(Refusal::kLimit)];
    return end_with({grpc::RESOURCE_EXHAUSTED, core::too_many("streams").message});
  }
  // Idle streams must not take all of a connection's calls, or its releases would wait for ever.
  if (std::cmp_greater_equal(service_.streams, service_.most_calls() / 16 * 15)) {
    return refuse_for_memory();
  }
  counted_ = true;
  ++service_.streams;
  const auto left = context_.deadline() - std::chrono::system_clock::now();
  if (left < std::chrono::years(10)) deadline_ = now + left;
  if (!endpoint_.local) return begin(now);

  sockets_ = endpoint_.connections.find(context_.peer());
  const auto proof = context_.client_metadata().find("lockbroker-proof");
  if (proof == context_.client_metadata().end()) return begin(now);
  auto address = Beacon::Address::parse({proof->second.data(), proof->second.size()});
  if (!address) {
    return end_with({grpc::INVALID_ARGUMENT,
                     "lockbroker-proof is not PORT:NONCE, with a nonce of 32 hexadecimal digits"});
  }
  // The call begins only then, or a client could be granted and die before it was known to be near.
  beacon_ = std::make_unique<Beacon>(service_.loop, std::move(*address), [this] {
    if (is_open() && !is_ending()) begin(Clock::now());
  });
}

void Call::on_done(Time now) {
  done_ = true;
  if (counted_) --service_.streams;
  core::Broker::close(*this, how_it_ended(now), now);
  if (tasks.empty() || !beacon_ || !beacon_->may_prove() || service_.stopping) {
    return forget_commands();
  }
  awaits_verdict_ = true;
  ++references_;
  watch_for_death(now + service_.settings.lease);
}

core::Ending Call::how_it_ended(Time now) const {
  // Some libraries half-close a stream in the course of cancelling it, and their clients say so.
  if (half_closed_ && !context_.IsCancelled() &&
      !context_.client_metadata().contains("lockbroker-half-close-is-cancel")) {
    return core::Ending::kLetGo;
  }
  // A client that can resume cancels a stream in order to go on with another.
  if (resumable || service_.stopping) return core::Ending::kCut;
  if (now >= deadline_) return core::Ending::kLetGo;
  // A connection that has ended may have been a tunnel's, and beyond loopback a cancel may be a
  // proxy's. Either way the client may be working on unaware.
  const bool cancelled = (half_closed_ || !is_ending()) && !sockets_.empty() &&
                         std::ranges::all_of(sockets_, &Connections::Socket::is_open);
  return cancelled ? core::Ending::kLetGo : core::Ending::kCut;
}

void Call::watch_for_death(Time until) {
  beacon_->watch(until, [this](bool dead) { on_verdict(dead); });
}

void Call::on_verdict(bool dead) {
  if (dead) {
    core::Broker::close(*this, core::Ending::kLetGo, Clock::now());
    if (is_open()) cut({grpc::UNAVAILABLE, "the port that lockbroker-proof names has closed"});
  }
  if (!done_) return;
  if (tasks.empty() || !beacon_->may_prove()) return forget_commands();
  // A hold with a long lease of its own is still being kept.
  watch_for_death(Clock::now() + service_.settings.lease);
}

// It may destroy the call.
void Call::forget_commands() {
  core::Broker::forget(*this);
  service_.calls.erase(this);
  if (beacon_) beacon_->stop_watching();
  if (std::exchange(awaits_verdict_, false)) unref();
}

void Call::check_connection(Time awake_since, Time now) {
  if (!endpoint_.local || tasks.empty() || has_heartbeat() || !is_open()) return;
  if (sockets_.empty() && !counted_) {
    sockets_ = endpoint_.connections.find(context_.peer());
  }
  // The call has outlived these by a whole round, so they are other calls'.
  sockets_.erase(std::ranges::remove_if(sockets_, &Connections::Socket::seen_closed).begin(),
                 sockets_.end());
  Time heard = Time::min();
  for (Connections::Socket& socket : sockets_) {
    socket.seen_closed = !socket.is_open();
    if (socket.seen_closed) continue;
    const Time last = std::max(socket.last_heard(now), awake_since);
    // Which of several is the call's is not known, so end the calls of whichever is silent.
    if (sockets_.size() > 1 && now >= last + longest_silence(service_.settings)) socket.shut_down();
    heard = std::max(heard, last);
  }
  if (heard == Time::min()) return;
  service_.broker.hear(*this, heard + longest_silence(service_.settings), now);
  if (now >= horizon) cut_for_silence(now);
}

void Call::cut_for_silence(Time now) {
  spdlog::warn("ending a stream with {} commands: its client has stopped answering", tasks.size());
  core::Broker::close(*this, core::Ending::kSilent, now);
  cut({grpc::UNAVAILABLE, "the client had stopped answering"});
}

void Call::cut(grpc::Status status) {
  // A write to a client that does not read would never end.
  if (writing_) context_.TryCancel();
  end_with(std::move(status));
}

void Call::shut_down(Time now) {
  if (done_) return forget_commands();
  core::Broker::shut_down(*this, now);
  end_with({grpc::UNAVAILABLE, "the broker is shutting down"});
}

void Call::end_with(grpc::Status status) {
  if (!ending_) ending_ = std::move(status);
  flush_soon();
}

void Call::flush_soon() {
  if (writing_ || std::exchange(flush_due_, true)) return;
  defer([this] {
    flush_due_ = false;
    flush();
  });
}

void Call::flush() {
  if (!is_open() || writing_ || !(has_events() || ending_)) return;
  const auto start = [this] { has_events() ? write_events(Clock::now()) : finish(*ending_); };
  if (service_.loop.is_overdue()) return start();
  // Most writes end at once, and taking the tag here spares the queue's thread a wake-up. It may
  // be any other call's tag, so under a flood one turn could go on and on.
  void* ended = nullptr;
  bool ok = false;
  if (endpoint_.queue->DoThenAsyncNext(start, &ended, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC)) ==
      grpc::CompletionQueue::GOT_EVENT) {
    dispatch(ended, ok);
  }
}

}  // namespace lockbroker::api
