#include "server/api/methods.h"

#include <fmt/format.h>
#include <grpcpp/server_builder.h>

#include "grpc/health/v1/health.grpc.pb.h"
#include "lockbroker/v1/broker.grpc.pb.h"
#include "server/api/cache_commands.h"
#include "server/api/request_call.h"
#include "server/api/session_call.h"
#include "server/base/loop.h"
#include "server/config/values.h"

namespace lockbroker::api {
namespace {

namespace health = grpc::health::v1;
using health::HealthCheckRequest;
using health::HealthCheckResponse;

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
  status.set_memory_used_bytes(snapshot.memory_used);
  status.set_memory_budget_bytes(snapshot.memory_budget);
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
  response.set_status((of_process ? service.is_live() : service.readiness().granting)
                          ? HealthCheckResponse::SERVING
                          : HealthCheckResponse::NOT_SERVING);
  return {};
}

template <class Response, class Request>
Method command(core::Command (*read)(const Request&, const Reading&)) {
  return {.request = &Request::default_instance(),
          .response = &Response::default_instance(),
          .read =
              [read](const Method::Message& request, const Reading& reading) {
                return read(static_cast<const Request&>(request), reading);
              },
          .write =
              [](core::Event& event, const Writing& writing, Method::Message& response) {
                return write(event, writing, static_cast<Response&>(response));
              }};
}

template <class Request, class Response>
Method direct(grpc::Status (*answer)(const Service&, const Request&, Response&)) {
  return {.request = &Request::default_instance(),
          .response = &Response::default_instance(),
          .answer = [answer](const Service& service, const Method::Message& request,
                             Method::Message& response) {
            return answer(service, static_cast<const Request&>(request),
                          static_cast<Response&>(response));
          }};
}

template <class Request, class Response>
Method deferred(void (*ask)(const Service&, const Request&, const Respond<Response>&)) {
  return {.request = &Request::default_instance(),
          .response = &Response::default_instance(),
          .ask = [ask](const Service& service, const Method::Message& request,
                       const Respond<Method::Message>& respond) {
            ask(service, static_cast<const Request&>(request), respond);
          }};
}

Method upkeep(Method method) {
  method.is_upkeep = true;
  return method;
}

const google::protobuf::ServiceDescriptor& service_named(const std::string& name) {
  return *google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(name);
}

MethodTable make_methods() {
  MethodTable table;
  const auto add = [&table](const std::string& service, Access access,
                            std::initializer_list<std::pair<std::string, Method>> methods) {
    for (auto [name, method] : methods) {
      method.access = access;
      method.streams = service_named(service).FindMethodByName(name)->server_streaming();
      table.emplace(fmt::format("/{}/{}", service, name), std::move(method));
    }
  };
  add(v1::Broker::service_full_name(), Access::kClient,
      {
          {"Acquire", command<v1::Grant>(read_acquire)},
          {"Renew", upkeep(command<v1::Renewed>(read_renew))},
          {"Release", upkeep(command<v1::Released>(read_release))},
          {"Hold", command<v1::HoldEvent>(read_hold)},
          {"GetOrLoad", command<v1::LoadEvent>(read_get_or_load)},
          {"Fill", command<v1::Filled>(read_fill)},
          {"Invalidate", command<v1::Invalidated>(read_invalidate)},
          {"Get", command<v1::Got>(read_get)},
          {"Put", command<v1::Filled>(read_put)},
          {"Clear", command<v1::Cleared>(read_clear)},
          {"Inspect", command<v1::LockState>(read_inspect)},
          {"Watch", command<v1::LockState>(read_watch)},
      });
  add(v1::Admin::service_full_name(), Access::kAdmin,
      {
          {"List", command<v1::LockState>(read_list)},
          {"ForceRelease", upkeep(command<v1::Evicted>(read_force_release))},
          {"GetStatus", upkeep(direct(get_status))},
          {"GetDeadlocks", deferred(get_deadlocks)},
          {"GetHistory", deferred(get_history)},
          {"GetBusiest", deferred(get_busiest)},
          {"GetFleet", deferred(get_fleet)},
      });
  // gRPC's own health service would bring polling threads of its own, which slow every other call.
  add(health::Health::service_full_name(), Access::kAnyone,
      {{"Check", upkeep(direct(check_health))}, {"Watch", direct(check_health)}});
  return table;
}

// The Broker service, with every other method left to the generic service.
struct SessionService : v1::Broker::WithRawMethod_Session<v1::Broker::Service> {
  SessionService() {
    const auto& service = service_named(v1::Broker::service_full_name());
    for (int index = 0; index < service.method_count(); ++index) {
      if (service.method(index)->name() != "Session") MarkMethodGeneric(index);
    }
  }
};

}  // namespace

struct Methods::Services {
  const MethodTable methods = make_methods();
  grpc::AsyncGenericService generic;
  SessionService sessions;
  v1::Admin::Service admin;
  health::Health::Service health;
};

Methods::Methods(Endpoint& endpoint, grpc::ServerBuilder& builder)
    : endpoint_(endpoint), services_(std::make_unique<Services>()) {
  builder.RegisterAsyncGenericService(&services_->generic);
  builder.RegisterService(&services_->sessions);
  // Reflection lists only registered services. Under a host that nobody dials, they take no calls.
  builder.RegisterService("reflection.invalid", &services_->admin);
  builder.RegisterService("reflection.invalid", &services_->health);
}

Methods::~Methods() = default;

void Methods::accept() {
  RequestCall::accept(endpoint_, services_->generic, services_->methods);
  SessionCall::accept(endpoint_, [this](auto* context, auto* responder, void* tag) {
    services_->sessions.RequestSession(context, responder, endpoint_.queue, endpoint_.queue, tag);
  });
}

}  // namespace lockbroker::api
