#include "client/cli/broker.h"

#include <grpcpp/channel.h>

#include <algorithm>

#include "client/cpp/src/command.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "lockbroker/v1/broker.grpc.pb.h"

namespace lockctl {
namespace {

using lockbroker::detail::Endpoint;
using lockbroker::detail::to_wire;

template <class Stub, class Request, class Response>
Response call(const Endpoint& endpoint,
              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
              const Request& request, std::optional<Millis> timeout) {
  Stub stub(endpoint.open_channel());
  grpc::ClientContext context;
  endpoint.authorize(context);
  if (timeout) context.set_deadline(std::chrono::system_clock::now() + *timeout);
  Response response;
  const grpc::Status status = (stub.*method)(&context, request, &response);
  if (!status.ok()) endpoint.error(status).raise();
  return response;
}

template <class Stub, class Reader, class Request>
grpc::Status follow(const Endpoint& endpoint,
                    Reader (Stub::*method)(grpc::ClientContext*, const Request&),
                    const Request& request, const std::function<void(v1::LockState&)>& seen) {
  Stub stub(endpoint.open_channel());
  grpc::ClientContext context;
  endpoint.authorize(context);
  const Reader reader = (stub.*method)(&context, request);
  for (v1::LockState state; reader->Read(&state);) seen(state);
  return reader->Finish();
}

v1::InspectRequest inspection(const std::string& name) {
  v1::InspectRequest request;
  request.set_name(name);
  return request;
}

}  // namespace

v1::Grant Broker::acquire(const v1::AcquireRequest& request) const {
  std::optional<Millis> timeout;
  if (request.wait_ms() >= 0) timeout = timeout_ + Millis(request.wait_ms());
  return call(endpoint_, &v1::Broker::Stub::Acquire, request, timeout);
}

v1::Renewed Broker::renew(const std::string& token, Millis lease) const {
  v1::RenewRequest request;
  request.set_token(token);
  request.set_lease_ms(to_wire(lease));
  return call(endpoint_, &v1::Broker::Stub::Renew, request, timeout_);
}

v1::Released Broker::release(const std::string& token, Millis keep) const {
  v1::ReleaseRequest request;
  request.set_token(token);
  request.set_keep_ms(to_wire(keep));
  return call(endpoint_, &v1::Broker::Stub::Release, request, timeout_);
}

v1::LockState Broker::inspect(const std::string& name) const {
  return call(endpoint_, &v1::Broker::Stub::Inspect, inspection(name), timeout_);
}

void Broker::watch(const std::string& name, const std::function<void(v1::LockState&)>& seen) const {
  endpoint_.error(follow(endpoint_, &v1::Broker::Stub::Watch, inspection(name), seen)).raise();
}

std::vector<v1::LockState> Broker::list(const std::string& prefix, Millis min_age) const {
  v1::ListRequest request;
  request.set_prefix(prefix);
  request.set_min_age_ms(min_age.count());
  std::vector<v1::LockState> locks;
  const grpc::Status status =
      follow(endpoint_, &v1::Admin::Stub::List, request,
             [&](v1::LockState& lock) { locks.push_back(std::move(lock)); });
  if (!status.ok()) endpoint_.error(status).raise();
  std::ranges::sort(locks, {}, &v1::LockState::name);
  // SCAN may return a key twice.
  locks.erase(std::ranges::unique(locks, {}, &v1::LockState::name).begin(), locks.end());
  return locks;
}

v1::Evicted Broker::force_release(const v1::ForceReleaseRequest& request) const {
  return call(endpoint_, &v1::Admin::Stub::ForceRelease, request, timeout_);
}

v1::BrokerStatus Broker::status() const {
  return call(endpoint_, &v1::Admin::Stub::GetStatus, v1::GetStatusRequest(), timeout_);
}

v1::Deadlocks Broker::deadlocks() const {
  return call(endpoint_, &v1::Admin::Stub::GetDeadlocks, v1::GetDeadlocksRequest(), timeout_);
}

v1::History Broker::history(const std::string& name) const {
  v1::GetHistoryRequest request;
  request.set_name(name);
  return call(endpoint_, &v1::Admin::Stub::GetHistory, request, timeout_);
}

v1::Busiest Broker::busiest(const std::string& prefix) const {
  v1::Busiest busiest =
      call(endpoint_, &v1::Admin::Stub::GetBusiest, v1::GetBusiestRequest(), timeout_);
  const auto is_other = [&](const auto& entry) { return !entry.name().starts_with(prefix); };
  for (auto* names : {busiest.mutable_by_grants(), busiest.mutable_by_waiting()}) {
    names->erase(std::ranges::remove_if(*names, is_other).begin(), names->end());
  }
  return busiest;
}

v1::Fleet Broker::fleet() const {
  return call(endpoint_, &v1::Admin::Stub::GetFleet, v1::GetFleetRequest(), timeout_);
}

bool Broker::is_serving(const std::string& service) const {
  namespace health = grpc::health::v1;
  health::HealthCheckRequest request;
  request.set_service(service);
  return call(endpoint_, &health::Health::Stub::Check, request, timeout_).status() ==
         health::HealthCheckResponse::SERVING;
}

}  // namespace lockctl
