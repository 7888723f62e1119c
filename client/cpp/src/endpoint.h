#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "lockbroker/client.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace lockbroker::detail {

// Where a broker is, and how to prove who we are to it. Thread-safe.
class Endpoint {
 public:
  // Fills empty options from the environment. Throws Error if they are unusable.
  explicit Endpoint(ClientOptions options);

  [[nodiscard]] const ClientOptions& options() const { return options_; }
  [[nodiscard]] const std::string& address() const { return options_.address; }

  // A channel with a connection of its own, so that no earlier failure delays it.
  // The PEM files are read anew, which follows their rotation. Throws Error if one is unreadable.
  [[nodiscard]] std::shared_ptr<grpc::Channel> open_channel() const;
  void authorize(grpc::ClientContext& context) const;

  // The error for a call that ended with `status`.
  [[nodiscard]] Error error(const grpc::Status& status) const;

 private:
  ClientOptions options_;
};

// The error for the gRPC status code with which the broker failed a command.
Error status_error(int code, const std::string& message, std::chrono::milliseconds opens_in = {});

}  // namespace lockbroker::detail
