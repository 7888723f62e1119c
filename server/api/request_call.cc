#include "server/api/request_call.h"

#include <fmt/format.h>

namespace lockbroker::api {
namespace {

constexpr Millis kAnswerPoll{100};
// A small request has arrived within this.
constexpr Millis kSlowRequest{250};

// The value or the listing that an event carries, which many events may share.
std::shared_ptr<const void> payload_of(const core::Event& event) {
  if (const auto* state = std::get_if<core::State>(&event.body)) return state->view;
  const auto* cached = std::get_if<core::Cached>(&event.body);
  return cached != nullptr ? cached->value : nullptr;
}

}  // namespace

void RequestCall::accept(Endpoint& endpoint, grpc::AsyncGenericService& generic,
                         const MethodTable& methods) {
  auto* call = new RequestCall(endpoint, generic, methods);
  generic.RequestCall(&call->context_, &call->responder_, endpoint.queue, endpoint.queue,
                      call->tag(kAccepted));
}

std::optional<Call::Terms> RequestCall::identify() {
  const auto found = methods_.find(context_.method());
  if (found == methods_.end()) return std::nullopt;
  method_ = &found->second;
  return Terms{method_->access, method_->streams, method_->is_upkeep};
}

void RequestCall::begin(Time now) {
  receiving_since_ = now;
  responder_.Read(&received_, tag(kRead));
}

bool RequestCall::is_dispensable(Time now) const {
  if (receiving_since_ == Time::max()) return false;
  return !method_->is_upkeep || (memory->is_critical() && now > receiving_since_ + kSlowRequest);
}

void RequestCall::on_read(bool ok, Time now) {
  receiving_since_ = Time::max();
  if (!is_open() || is_ending()) return received_.Clear();
  if (!ok) return end_with({grpc::INVALID_ARGUMENT, "the call has no request"});
  const auto& type = *method_->request->GetDescriptor();
  const std::optional<grpc::Slice> bytes = take_received(type);
  if (!bytes) return;
  std::unique_ptr<Method::Message> request(method_->request->New());
  if (!request->ParseFromArray(bytes->begin(), static_cast<int>(bytes->size()))) {
    ++service_.stats.refusals[static_cast<size_t>(Refusal::kMalformed)];
    return end_with({grpc::INVALID_ARGUMENT,
                     fmt::format("a text in the request is not valid UTF-8, or it is no {}",
                                 std::string(type.name()))});
  }
  if (method_->read) {
    return service_.broker.run({this, 0}, method_->read(*request, {service_.settings, now}), now);
  }
  if (method_->ask) return ask(*request);
  question_ = std::make_unique<Question>();
  question_->request = std::move(request);
  answer();
}

void RequestCall::ask(const Method::Message& request) {
  asker_ = std::make_shared<RequestCall*>(this);
  method_->ask(service_, request,
               [asker = std::weak_ptr(asker_)](const grpc::Status& status, const auto& response) {
                 if (asker.expired()) return;
                 RequestCall& call = **asker.lock();
                 if (!call.is_open() || call.is_ending()) return;
                 status.ok() ? call.send(serialise(response), true) : call.finish(status);
               });
}

void RequestCall::answer() {
  if (!is_open() || is_ending()) return;
  const std::unique_ptr<Method::Message> response(method_->response->New());
  const grpc::Status status = method_->answer(service_, *question_->request, *response);
  if (!method_->streams) return status.ok() ? send(serialise(*response), true) : finish(status);

  const std::string bytes = response->SerializeAsString();
  if (std::exchange(question_->told, bytes) != bytes) return send(bytes, false);
  if (!question_->again) question_->again.emplace(service_.loop, [this] { answer(); });
  question_->again->ring_by(Clock::now() + kAnswerPoll);
}

void RequestCall::on_written() {
  if (question_) answer();
}

void RequestCall::write_events(Time now) {
  core::Event event = pop();
  const std::optional<grpc::Slice> response = response_to(event, now);
  if (response) return send(*response, event.last || !method_->streams);
  const auto* failed = std::get_if<core::Failed>(&event.body);
  finish(failed != nullptr ? grpc::Status(code_of(failed->refusal), failed->message)
                           : grpc::Status());
}

std::optional<grpc::Slice> RequestCall::response_to(core::Event& event, Time now) {
  if (std::holds_alternative<core::Failed>(event.body)) return std::nullopt;
  const std::shared_ptr<const void> payload = payload_of(event);
  SharedResponses& shared = service_.responses;
  if (auto bytes = shared.recall(*method_->response->GetDescriptor(), payload)) {
    return SharedResponses::slice_of(std::move(bytes));
  }
  const std::unique_ptr<Method::Message> response(method_->response->New());
  if (!method_->write(event, {now, deadline_}, *response)) return std::nullopt;
  if (!payload || response->ByteSizeLong() < MemoryBudget::kLarge) return serialise(*response);
  return SharedResponses::slice_of(shared.share(*response, payload));
}

void RequestCall::send(const grpc::Slice& response, bool last) {
  const grpc::ByteBuffer buffer(&response, 1);
  if (!last) return responder_.Write(buffer, tag(kWritten));
  if (method_->streams) end_with({});
  responder_.WriteAndFinish(buffer, {}, {}, finishing_tag());
}

void RequestCall::finish(const grpc::Status& status) { responder_.Finish(status, finishing_tag()); }

}  // namespace lockbroker::api
