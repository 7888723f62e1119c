#pragma once

#include <memory>

#include "server/api/call.h"

namespace grpc {
class ServerBuilder;
}

namespace lockbroker::api {

// The Broker, Admin and Health services of one endpoint.
class Methods {
 public:
  Methods(Endpoint& endpoint, grpc::ServerBuilder& builder);
  ~Methods();

  // Starts taking calls, once the server is built.
  void accept();

 private:
  struct Services;

  Endpoint& endpoint_;
  std::unique_ptr<Services> services_;
};

}  // namespace lockbroker::api
