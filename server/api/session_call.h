#pragma once

#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include "server/api/call.h"
#include "server/api/session.h"
#include "server/redis/alarm.h"

namespace lockbroker::api {

// The gRPC side of a Session. It reads raw bytes, so as to tell a bad message from a half-close.
class SessionCall final : public Call {
 public:
  using Responder = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
  using Request = std::function<void(grpc::ServerContext*, Responder*, void* tag)>;

  static void accept(Endpoint& endpoint, Request request);

 private:
  SessionCall(Endpoint& endpoint, Request request);

  void accept_next() override { accept(endpoint_, request_); }
  // It may have holds to resume, so the budget refuses only its commands.
  [[nodiscard]] std::optional<Terms> identify() override {
    return Terms{Access::kClient, true, true};
  }
  [[nodiscard]] bool is_dispensable(Time /*now*/) const override { return memory->is_critical(); }
  void begin(Time now) override;
  void on_read(bool ok, Time now) override;
  void write_events(Time now) override;
  void on_written() override { read(); }
  void finish(const grpc::Status& status) override;
  [[nodiscard]] bool has_heartbeat() const override { return session_.has_heartbeat(); }
  void read();
  void check_by(Time time);
  void check_pulse(Time now);
  [[nodiscard]] Time next_check() const;

  Request request_;
  Responder responder_{&context_};
  bool reading_ = false;  // stays set after the last read
  Session session_;
  Time began_;
  Time heard_;
  Time check_due_ = Time::max();
  redis::Alarm pulse_;
};

}  // namespace lockbroker::api
