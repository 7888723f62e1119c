#pragma once

#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include "server/api/call.h"
#include "server/api/client_clock.h"

namespace lockbroker::api {

// Any number of commands and events, in batches. It parses for itself, so as to tell a bad message
// from a half-close.
class SessionCall final : public Call {
 public:
  using Responder = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
  using Request = std::function<void(grpc::ServerContext*, Responder*, void* tag)>;

  static void accept(Endpoint& endpoint, Request request);

 private:
  SessionCall(Endpoint& endpoint, Request request);

  void accept_next() override { accept(endpoint_, request_); }
  void begin(Time now) override;
  void on_read(bool ok, Time now) override;
  void write_events(Time now) override;
  void on_written() override { read(); }
  void finish(const grpc::Status& status) override;
  void read();

  Request request_;
  Responder responder_{&context_};
  grpc::ByteBuffer received_;
  bool reading_ = false;  // stays set after the last read
  ClientClock clock_;
};

}  // namespace lockbroker::api
