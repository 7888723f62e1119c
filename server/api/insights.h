#pragma once

#include <grpcpp/support/status.h>

#include <functional>

#include "lockbroker/v1/broker.pb.h"

// The Admin calls that show what is going on. Each calls `respond` once, now or in a later turn.
namespace lockbroker::api {

struct Service;

template <class Response>
using Respond = std::function<void(const grpc::Status&, const Response&)>;

void get_deadlocks(const Service& service, const v1::GetDeadlocksRequest& request,
                   const Respond<v1::Deadlocks>& respond);
void get_history(const Service& service, const v1::GetHistoryRequest& request,
                 const Respond<v1::History>& respond);
void get_busiest(const Service& service, const v1::GetBusiestRequest& request,
                 const Respond<v1::Busiest>& respond);
void get_fleet(const Service& service, const v1::GetFleetRequest& request,
               const Respond<v1::Fleet>& respond);

}  // namespace lockbroker::api
