#include "server/api/methods.h"

#include <grpcpp/server_builder.h>

#include <asio/steady_timer.hpp>

#include "grpc/health/v1/health.grpc.pb.h"
#include "lockbroker/v1/broker.grpc.pb.h"
#include "server/api/command_call.h"
#include "server/api/session_call.h"
#include "server/base/loop.h"
#include "server/config/values.h"

namespace lockbroker::api {
namespace {

namespace health = grpc::health::v1;
using health::HealthCheckRequest;
using health::HealthCheckResponse;

constexpr Millis kHealthPoll{100};

template <class Request, class Response>
using Answerer = grpc::Status (*)(const Service&, const Request&, Response&);

// A unary call that needs no Redis.
template <class Request, class Response>
class DirectCall final
    : public RequestCall<DirectCall<Request, Response>, Request,
                         grpc::ServerAsyncResponseWriter<Response>, Answerer<Request, Response>> {
 public:
  using DirectCall::RequestCall::RequestCall;

 private:
  void begin(Time /*now*/) override {
    Response response;
    const grpc::Status status = this->method_->extra(this->service_, this->request_, response);
    this->responder_.Finish(response, status, this->finishing_tag());
  }
  void write_events(Time /*now*/) override {}
};

grpc::Status get_status(const Service& service, const v1::GetStatusRequest& /*request*/,
                        v1::BrokerStatus& status) {
  const Snapshot snapshot = service.snapshot();
  status.set_version(LOCKBROKER_VERSION);
  status.set_topology(snapshot.topology);
  status.set_granting(snapshot.readiness.granting);
  status.set_detail(snapshot.readiness.detail);
  status.set_opens_in_ms(static_cast<int32_t>(snapshot.readiness.opens_in.count()));
  status.set_streams(snapshot.streams);
  status.set_holds(snapshot.holds);
  status.set_waiters(snapshot.waiters);
  status.set_id(service.settings.id);
  status.set_lease_ms(static_cast<int32_t>(service.settings.lease.count()));
  status.set_redis(config::format_redis(service.settings));
  status.set_database(config::database_of(service.settings));
  status.set_dev(service.settings.dev);
  return {};
}

grpc::Status check_health(const Service& service, const HealthCheckRequest& request,
                          HealthCheckResponse& response) {
  const std::string& name = request.service();
  const bool of_process = name == "liveness" || name == v1::Admin::service_full_name();
  if (!of_process && !name.empty() && name != v1::Broker::service_full_name()) {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
    return {grpc::NOT_FOUND, R"(ask for the service "", which is readiness, or "liveness")"};
  }
  response.set_status(of_process || service.readiness().granting
                          ? HealthCheckResponse::SERVING
                          : HealthCheckResponse::NOT_SERVING);
  return {};
}

// gRPC's own health service would bring polling threads of its own, which slow every other call.
class HealthWatch final : public RequestCall<HealthWatch, HealthCheckRequest,
                                             grpc::ServerAsyncWriter<HealthCheckResponse>,
                                             Answerer<HealthCheckRequest, HealthCheckResponse>> {
 public:
  using RequestCall::RequestCall;

 private:
  void begin(Time /*now*/) override { poll(); }
  void on_written() override { poll(); }
  void write_events(Time /*now*/) override {}

  void poll() {
    if (!is_open()) return;
    HealthCheckResponse response;
    method_->extra(service_, request_, response);
    if (std::exchange(told_, response.status()) != response.status()) {
      return responder_.Write(response, tag(kWritten));
    }
    timer_->expires_after(kHealthPoll);
    timer_->async_wait([this, alive = std::weak_ptr(timer_)](asio::error_code) {
      if (!alive.expired()) poll();
    });
  }

  HealthCheckResponse::ServingStatus told_ = HealthCheckResponse::UNKNOWN;
  std::shared_ptr<asio::steady_timer> timer_ =
      std::make_shared<asio::steady_timer>(service_.loop.executor());
};

template <class Handler, class GrpcService, class RequestMethod, class Extra>
void accept_calls(Endpoint& endpoint, GrpcService& service, RequestMethod request, Access access,
                  Extra extra) {
  const auto ask = [&endpoint, &service, request](auto* context, auto* message, auto* responder,
                                                  void* tag) {
    (service.*request)(context, message, responder, endpoint.queue, endpoint.queue, tag);
  };
  Handler::accept(endpoint, std::make_shared<const typename Handler::Method>(
                                typename Handler::Method{ask, access, extra}));
}

template <class GrpcService, class Base, class Request, class Response,
          template <class> class Responder>
void accept_commands(Endpoint& endpoint, GrpcService& service,
                     void (Base::*request)(grpc::ServerContext*, Request*, Responder<Response>*,
                                           grpc::CompletionQueue*, grpc::ServerCompletionQueue*,
                                           void*),
                     Access access, Translator<Request> read) {
  accept_calls<CommandCall<Request, Response, Responder>>(endpoint, service, request, access, read);
}

}  // namespace

struct Methods::Services {
  v1::Broker::WithRawMethod_Session<v1::Broker::AsyncService> broker;
  v1::Admin::AsyncService admin;
  health::Health::AsyncService health;
};

Methods::Methods(Endpoint& endpoint, grpc::ServerBuilder& builder)
    : endpoint_(endpoint), services_(std::make_unique<Services>()) {
  builder.RegisterService(&services_->broker);
  builder.RegisterService(&services_->admin);
  builder.RegisterService(&services_->health);
}

Methods::~Methods() = default;

void Methods::accept() {
  using Broker = v1::Broker::AsyncService;
  using Admin = v1::Admin::AsyncService;
  using Health = health::Health::AsyncService;
  const auto for_clients = [&](auto request, auto read) {
    accept_commands(endpoint_, services_->broker, request, Access::kClient, read);
  };
  for_clients(&Broker::RequestAcquire, read_acquire);
  for_clients(&Broker::RequestRenew, read_renew);
  for_clients(&Broker::RequestRelease, read_release);
  for_clients(&Broker::RequestHold, read_hold);
  for_clients(&Broker::RequestGetOrLoad, read_get_or_load);
  for_clients(&Broker::RequestFill, read_fill);
  for_clients(&Broker::RequestInvalidate, read_invalidate);
  for_clients(&Broker::RequestInspect, read_inspect);
  for_clients(&Broker::RequestWatch, read_watch);
  SessionCall::accept(endpoint_, [this](auto* context, auto* responder, void* tag) {
    services_->broker.RequestSession(context, responder, endpoint_.queue, endpoint_.queue, tag);
  });

  auto& admin = services_->admin;
  accept_commands(endpoint_, admin, &Admin::RequestList, Access::kAdmin, read_list);
  accept_commands(endpoint_, admin, &Admin::RequestForceRelease, Access::kAdmin,
                  read_force_release);
  accept_calls<DirectCall<v1::GetStatusRequest, v1::BrokerStatus>>(
      endpoint_, admin, &Admin::RequestGetStatus, Access::kAdmin, get_status);

  accept_calls<DirectCall<HealthCheckRequest, HealthCheckResponse>>(
      endpoint_, services_->health, &Health::RequestCheck, Access::kAnyone, check_health);
  accept_calls<HealthWatch>(endpoint_, services_->health, &Health::RequestWatch, Access::kAnyone,
                            check_health);
}

}  // namespace lockbroker::api
