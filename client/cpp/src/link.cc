#include "client/cpp/src/link.h"

#include <google/protobuf/arena.h>
#include <grpcpp/channel.h>

#include <array>

#include "client/cpp/src/identity.h"
#include "lockbroker/v1/broker.grpc.pb.h"

namespace lockbroker::detail {
namespace {

constexpr Millis kShortestPause{50};
constexpr Millis kLongestPause{250};

// A message whose parts need no allocation, in a batch of the usual size.
template <class Message>
class Reused {
 public:
  Message& get() { return *message_; }
  Message& renew() {
    arena_.Reset();
    message_ = Message::default_instance().New(&arena_);
    return *message_;
  }

 private:
  alignas(std::max_align_t) std::array<char, size_t{128} << 10U> block_;
  google::protobuf::Arena arena_{block_.data(), block_.size()};
  Message* message_ = nullptr;
};

}  // namespace

struct Link::Stream : std::enable_shared_from_this<Stream> {
  // Set while an operation is under way, so that a stream that was given up can wind down alone.
  using Tag = std::shared_ptr<Stream>;

  void* begin(Tag& tag) { return &(tag = shared_from_this()); }
  v1::SessionRequest& new_request() {
    request.renew().set_client_time_ms(to_wire(Clock::now()));
    request.get().set_takes_repeats(true);
    return request.get();
  }
  void write(void* tag) { call->Write(request.get(), tag); }

  std::shared_ptr<grpc::Channel> channel;
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::SessionRequest, v1::SessionResponse>> call;
  Tag reading, writing, finishing;
  bool takes_writes = true;
  grpc::Status status;
  Reused<v1::SessionRequest> request;
  Reused<v1::SessionResponse> response;
};

Link::~Link() {
  queue_.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue_.Next(&tag, &ok);) complete(tag, ok, {});
}

void Link::open(Time now) try {
  auto stream = std::make_shared<Stream>();
  stream->channel = endpoint_.open_channel();
  endpoint_.authorize(stream->context);
  if (!beacon_.proof().empty()) stream->context.AddMetadata("lockbroker-proof", beacon_.proof());
  stream->context.set_initial_metadata_corked(true);  // it goes with the greeting, and has no tag
  stream->call = v1::Broker::Stub(stream->channel).AsyncSession(&stream->context, &queue_, nullptr);
  v1::Greeting& greeting = *stream->new_request().add_commands()->mutable_greeting();
  greeting.set_session_key(session_key_);
  write_owner(endpoint_.options().program, *greeting.mutable_owner());
  stream->write(stream->begin(stream->writing));
  stream_ = std::move(stream);
  session_.opened();
} catch (const Error& error) {  // a PEM file may be in the middle of its rotation
  end({ErrorCode::kUnavailable, error.what()}, now);
}

void Link::end(const Error& error, Time now) {
  if (stream_) std::exchange(stream_, nullptr)->context.TryCancel();
  pause_ = session_.welcome() ? Millis(0) : std::clamp(pause_ * 2, kShortestPause, kLongestPause);
  open_at_ = now + pause_;
  session_.broke(error, now);
}

void Link::poll(Lock& lock) {
  Time now = Clock::now();
  if (needs_stream() && now >= open_at_) return open(now);
  const bool pointless = session_.closed() && session_.empty() && !session_.welcome();
  if (stream_ && (pointless || session_.broker_is_silent())) {
    return end(endpoint_.error({grpc::UNAVAILABLE, "it does not answer"}), now);
  }
  const Time until = std::min(session_.timer_at(), needs_stream() ? open_at_ : Time::max());
  const auto left = gpr_time_from_nanos(can_flush() ? 0 : (until - now).count(), GPR_TIMESPAN);
  waiting_ = true;
  lock.unlock();
  // Starting a read sends a window update, which should follow the next request, not delay it.
  if (stream_ && !stream_->reading && !stream_->finishing) {
    stream_->call->Read(&stream_->response.renew(), stream_->begin(stream_->reading));
  }
  void* tag = nullptr;
  bool ok = false;
  const bool completed = queue_.AsyncNext(&tag, &ok, left) == grpc::CompletionQueue::GOT_EVENT;
  lock.lock();
  waiting_ = false;
  now = Clock::now();
  session_.tick(now);
  if (completed) complete(tag, ok, now);
}

void Link::interrupt() {
  if (!waiting_ || std::exchange(alarm_set_, true)) return;
  alarm_.Set(&queue_, gpr_inf_past(GPR_CLOCK_MONOTONIC), &alarm_);
}

void Link::complete(void* tag, bool ok, Time now) {
  if (tag == &alarm_) {
    alarm_set_ = false;
    return;
  }
  const std::shared_ptr<Stream> stream = std::move(*static_cast<Stream::Tag*>(tag));
  if (stream != stream_) return;
  if (tag == &stream->finishing) return end(endpoint_.error(stream->status), now);
  if (!ok) stream->takes_writes = false;
  if (tag == &stream->writing) return;  // if it failed, so will the read
  if (!ok) return stream->call->Finish(&stream->status, stream->begin(stream->finishing));
  v1::SessionResponse& response = stream->response.get();
  if (!session_.welcome() && !response.events().empty() && response.events(0).has_failed()) {
    return end({ErrorCode::kRefused, "the broker is older than this client: upgrade the broker"},
               now);
  }
  session_.read(response, now);
}

bool Link::can_flush() const {
  if (!session_.welcome() || !stream_->takes_writes || stream_->writing) return false;
  // A half-close frees the holds, so the application has been told of their loss first.
  const bool over = session_.closed() && session_.empty() && session_.news.empty();
  return over || session_.heartbeat_due || !session_.outbox.empty();
}

void Link::flush(Lock& lock) {
  if (!can_flush()) return;
  // Another thread may see this write complete, and the stream end, before Write returns.
  const std::shared_ptr<Stream> stream = stream_;
  void* tag = stream->begin(stream->writing);
  const bool heartbeat = std::exchange(session_.heartbeat_due, false);
  if (!heartbeat && session_.outbox.empty()) {
    stream->takes_writes = false;
    return stream->call->WritesDone(tag);
  }
  v1::SessionRequest& request = stream->new_request();
  if (!heartbeat) pack(request);
  lock.unlock();
  stream->write(tag);
  lock.lock();
}

void Link::pack(v1::SessionRequest& request) {
  const v1::Welcome& limits = *session_.welcome();
  size_t bytes = 0;
  for (auto& outbox = session_.outbox; !outbox.empty(); outbox.pop_front()) {
    Command& command = *outbox.front();
    if (!command.queued) continue;
    bytes += command.bytes();
    const bool full = request.commands_size() + 2 > limits.max_commands() ||
                      std::cmp_greater(bytes, limits.max_request_bytes());
    if (full && !request.commands().empty()) return;
    command.write(request);
  }
}

}  // namespace lockbroker::detail
