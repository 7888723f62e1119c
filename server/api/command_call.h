#pragma once

#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>

#include "server/api/call.h"
#include "server/api/commands.h"
#include "server/api/events.h"

namespace lockbroker::api {

// A call with one request. `Handler` derives from it, and is made from an endpoint and a Method.
template <class Handler, class Request, class Responder, class Extra>
class RequestCall : public Call {
 public:
  struct Method {
    std::function<void(grpc::ServerContext*, Request*, Responder*, void* tag)> request;
    Access access;
    Extra extra;
  };

  static void accept(Endpoint& endpoint, std::shared_ptr<const Method> method) {
    RequestCall* call = new Handler(endpoint, std::move(method));
    call->method_->request(&call->context_, &call->request_, &call->responder_,
                           call->tag(kAccepted));
  }

  // NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): handlers inherit it as it is
  RequestCall(Endpoint& endpoint, std::shared_ptr<const Method> method)
      : Call(endpoint, method->access, kUnary ? Kind::kUnary : Kind::kStream),
        method_(std::move(method)) {}

 protected:
  static constexpr bool kUnary =
      requires(Responder responder) { responder.FinishWithError(grpc::Status(), nullptr); };

  void accept_next() override { accept(endpoint_, method_); }

  void finish(const grpc::Status& status) override {
    if constexpr (kUnary) {
      responder_.FinishWithError(status, finishing_tag());
    } else {
      responder_.Finish(status, finishing_tag());
    }
  }

  std::shared_ptr<const Method> method_;
  Request request_;
  Responder responder_{&context_};
};

template <class Request>
using Translator = core::Command (*)(const Request&, const Reading&);

// Runs the request as one command. Its events are the responses, and a Failed is the status.
template <class Request, class Response, template <class> class Responder>
class CommandCall final : public RequestCall<CommandCall<Request, Response, Responder>, Request,
                                             Responder<Response>, Translator<Request>> {
 public:
  using CommandCall::RequestCall::RequestCall;

 private:
  void begin(Time now) override {
    Service& service = this->service_;
    service.broker.run({this, 0}, this->method_->extra(this->request_, {service.settings, now}),
                       now);
    this->request_ = Request();
  }

  void write_events(Time now) override {
    core::Event event = this->pop();
    Response response;
    if (const auto* failed = std::get_if<core::Failed>(&event.body)) {
      this->finish({code_of(failed->refusal), failed->message});
    } else if (!write(event, {now, this->deadline_}, response)) {
      this->finish({});
    } else if constexpr (CommandCall::kUnary) {
      this->responder_.Finish(response, {}, this->finishing_tag());
    } else if (event.last) {
      this->end_with({});
      this->responder_.WriteAndFinish(response, {}, {}, this->finishing_tag());
    } else {
      this->responder_.Write(response, this->tag(Call::kWritten));
    }
  }
};

}  // namespace lockbroker::api
