#include "server/api/call.h"

#include "server/base/keepalive.h"

namespace lockbroker::api {

Call::Call(Endpoint& endpoint, Access access, Kind kind)
    : endpoint_(endpoint), service_(endpoint.service), access_(access), kind_(kind) {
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
  heard_ = now;
  if (grpc::Status denial =
          check_access(context_, access_, endpoint_.local, service_.settings.auth);
      !denial.ok()) {
    return end_with(std::move(denial));
  }
  if (service_.stopping) return shut_down(now);
  if (kind_ == Kind::kStream) {
    if (service_.streams >= service_.settings.limits.streams) {
      ++service_.stats.refusals[static_cast<size_t>(Refusal::kLimit)];
      return end_with({grpc::RESOURCE_EXHAUSTED, core::too_many("streams").message});
    }
    counted_ = true;
    ++service_.streams;
    const auto left = context_.deadline() - std::chrono::system_clock::now();
    if (left < std::chrono::years(10)) deadline_ = now + left;
  }
  begin(now);
}

void Call::on_done(Time now) {
  done_ = true;
  service_.calls.erase(this);
  if (counted_) --service_.streams;
  core::Broker::close(*this, how_it_ended(now), now);
}

bool Call::may_have_timed_out(Time now) const {
  const Millis lease = service_.settings.lease;
  // Even a client that has just spoken may be the one, if it woke too late to answer the ping.
  const Millis lately = heard_ + lease < now ? lease : lease / 4;
  return keepalive::last_timeout.load() > now - lately;
}

core::Ending Call::how_it_ended(Time now) const {
  if (service_.stopping) return core::Ending::kCut;
  if (now >= deadline_ || (half_closed_ && !context_.IsCancelled())) return core::Ending::kLetGo;
  // Beyond loopback a proxy may have cut the stream, and the client be working on unaware.
  if (!endpoint_.local || (ending_ && !half_closed_)) return core::Ending::kCut;
  return may_have_timed_out(now) ? core::Ending::kSilent : core::Ending::kLetGo;
}

void Call::shut_down(Time now) {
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
  // Most writes end at once, and taking the tag here spares the queue's thread a wake-up.
  void* ended = nullptr;
  bool ok = false;
  if (endpoint_.queue->DoThenAsyncNext(start, &ended, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC)) ==
      grpc::CompletionQueue::GOT_EVENT) {
    dispatch(ended, ok);
  }
}

}  // namespace lockbroker::api
