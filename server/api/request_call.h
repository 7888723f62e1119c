#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include "server/api/call.h"
#include "server/api/commands.h"
#include "server/api/events.h"
#include "server/api/insights.h"
#include "server/redis/alarm.h"

namespace lockbroker::api {

// How the broker serves one method that takes one request.
struct Method {
  using Message = google::protobuf::Message;

  const Message* request = nullptr;  // an empty one, like the next
  const Message* response = nullptr;
  Access access = Access::kAdmin;
  bool streams = false;
  bool is_upkeep = false;  // it is served past the memory budget

  // The request is a command. Its events are the responses, and a Failed is the status.
  std::function<core::Command(const Message&, const Reading&)> read;
  std::function<bool(core::Event&, const Writing&, Message&)> write;
  // Or it needs no Redis. A stream then gets the answer again whenever that changes.
  std::function<grpc::Status(const Service&, const Message&, Message&)> answer;
  // Or its one response comes when it is ready, and the broker's core has no part in it.
  std::function<void(const Service&, const Message&, const Respond<Message>&)> ask;
};

// By path, such as /lockbroker.v1.Broker/Acquire.
using MethodTable = absl::flat_hash_map<std::string, Method>;

// A call with one request. It comes through gRPC's generic service, which unlike the typed ones
// leaves it to the broker whether the request is read at all, and what a malformed one is told.
class RequestCall final : public Call {
 public:
  static void accept(Endpoint& endpoint, grpc::AsyncGenericService& generic,
                     const MethodTable& methods);

 private:
  RequestCall(Endpoint& endpoint, grpc::AsyncGenericService& generic, const MethodTable& methods)
      : Call(endpoint), generic_(generic), methods_(methods) {}

  void accept_next() override { accept(endpoint_, generic_, methods_); }
  [[nodiscard]] std::optional<Terms> identify() override;
  void begin(Time now) override;
  void on_read(bool ok, Time now) override;
  void write_events(Time now) override;
  void on_written() override;
  void finish(const grpc::Status& status) override;
  [[nodiscard]] bool is_dispensable(Time now) const override;

  void answer();
  void ask(const Method::Message& request);
  // Nothing if the event is not one for the client.
  [[nodiscard]] std::optional<grpc::Slice> response_to(core::Event& event, Time now);
  void send(const grpc::Slice& response, bool last);

  // What a call of a method with an `answer` keeps.
  struct Question {
    std::unique_ptr<Method::Message> request;
    std::optional<std::string> told;
    std::optional<redis::Alarm> again;
  };

  grpc::AsyncGenericService& generic_;
  const MethodTable& methods_;
  const Method* method_ = nullptr;
  grpc::GenericServerAsyncReaderWriter responder_{&context_};
  Time receiving_since_ = Time::max();
  std::unique_ptr<Question> question_;
  std::shared_ptr<RequestCall*> asker_;  // by which a late response finds whether the call is left
};

}  // namespace lockbroker::api
