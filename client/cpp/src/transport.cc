#include "client/cpp/src/transport.h"

#include <google/protobuf/arena.h>
#include <grpcpp/alarm.h>
#include <grpcpp/channel.h>

#include <array>

#include "lockbroker/v1/broker.grpc.pb.h"

namespace lockbroker::detail {
namespace {

using Operation = Transport::Operation;

void* tag(Operation operation) {
  static std::array operations{Operation::kStart, Operation::kRead, Operation::kWrite,
                               Operation::kFinish, Operation::kInterrupt};
  return &operations.at(static_cast<size_t>(operation));
}

// A message whose parts need no allocation, in a batch of the usual size.
template <class Message>
class Reused {
 public:
  Message& get() { return *message_; }
  Message& renew() {
    arena_.Reset();
    message_ = google::protobuf::Arena::CreateMessage<Message>(&arena_);
    return *message_;
  }

 private:
  alignas(std::max_align_t) std::array<char, size_t{128} << 10U> block_;
  google::protobuf::Arena arena_{block_.data(), block_.size()};
  Message* message_ = nullptr;
};

}  // namespace

struct Transport::Stream {
  std::shared_ptr<grpc::Channel> channel;
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::SessionRequest, v1::SessionResponse>> call;
  bool open = false;  // to writes
  bool writing = false;
  bool finished = false;
};

struct Transport::State {
  explicit State(const Endpoint& endpoint) : endpoint(endpoint) {}

  const Endpoint& endpoint;
  grpc::CompletionQueue queue;
  grpc::Alarm alarm;
  bool alarm_set = false;
  bool read_due = false;
  Reused<v1::SessionRequest> request;
  Reused<v1::SessionResponse> response;
  grpc::Status status;
  std::shared_ptr<Stream> stream;
};

Transport::Transport(const Endpoint& endpoint) : state_(std::make_unique<State>(endpoint)) {}

Transport::~Transport() {
  if (state_->stream) state_->stream->context.TryCancel();
  state_->queue.Shutdown();
  void* ignored = nullptr;
  bool ok = false;
  while (state_->queue.Next(&ignored, &ok)) {
  }
}

void Transport::connect() {
  auto stream = std::make_shared<Stream>();
  stream->channel = state_->endpoint.open_channel();
  state_->endpoint.authorize(stream->context);
  stream->call = v1::Broker::Stub(stream->channel)
                     .AsyncSession(&stream->context, &state_->queue, tag(Operation::kStart));
  state_->stream = std::move(stream);
}

bool Transport::has_stream() const { return state_->stream != nullptr; }

std::optional<Transport::Completion> Transport::wait(Time deadline) {
  // Starting a read sends a window update, which should follow the next request, not delay it.
  if (std::exchange(state_->read_due, false)) {
    state_->stream->call->Read(&state_->response.renew(), tag(Operation::kRead));
  }
  const auto left = std::chrono::nanoseconds(deadline - Clock::now()).count();
  void* operation = nullptr;
  bool ok = false;
  if (state_->queue.AsyncNext(&operation, &ok, gpr_time_from_nanos(left, GPR_TIMESPAN)) !=
      grpc::CompletionQueue::GOT_EVENT) {
    return std::nullopt;
  }
  return Completion{*static_cast<Operation*>(operation), ok};
}

void Transport::interrupt() {
  if (std::exchange(state_->alarm_set, true)) return;
  state_->alarm.Set(&state_->queue, gpr_inf_past(GPR_CLOCK_MONOTONIC), tag(Operation::kInterrupt));
}

Transport::Event Transport::complete(Completion completion) {
  if (completion.operation == Operation::kInterrupt) {
    state_->alarm_set = false;
    return Event::kNothing;
  }
  Stream& stream = *state_->stream;
  if (completion.operation == Operation::kWrite) {
    stream.writing = false;
    if (!completion.ok) stream.open = false;  // the read fails too
  } else if (completion.operation == Operation::kFinish) {
    stream.finished = true;
  } else if (!completion.ok) {
    stream.open = false;
    stream.call->Finish(&state_->status, tag(Operation::kFinish));
  } else if (completion.operation == Operation::kStart) {
    stream.open = true;
    state_->read_due = true;
    return Event::kOpened;
  } else {
    state_->read_due = true;
    return Event::kResponse;
  }
  if (!stream.finished || stream.writing) return Event::kNothing;
  state_->stream.reset();
  return Event::kEnded;
}

v1::SessionResponse& Transport::response() { return state_->response.get(); }

Error Transport::end_error() const { return state_->endpoint.error(state_->status); }

bool Transport::writable() const {
  return state_->stream && state_->stream->open && !state_->stream->writing;
}

v1::SessionRequest& Transport::begin_write() {
  state_->stream->writing = true;
  return state_->request.renew();
}

void Transport::write() {
  // Another thread may see this write complete, and the stream end, before Write returns.
  const std::shared_ptr<Stream> stream = state_->stream;
  stream->call->Write(state_->request.get(), tag(Operation::kWrite));
}

void Transport::half_close() {
  Stream& stream = *state_->stream;
  stream.open = false;
  stream.writing = true;
  stream.call->WritesDone(tag(Operation::kWrite));
}

}  // namespace lockbroker::detail
