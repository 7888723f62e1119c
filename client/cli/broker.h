#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "client/cpp/src/endpoint.h"
#include "lockbroker/v1/broker.pb.h"

namespace lockctl {

namespace v1 = lockbroker::v1;

// The broker's calls other than Session, each on a new connection. They throw lockbroker::Error.
class Broker {
 public:
  explicit Broker(const Arguments& arguments)
      : endpoint_(arguments.connection), timeout_(arguments.timeout) {}

  [[nodiscard]] const std::string& address() const { return endpoint_.address(); }

  [[nodiscard]] v1::Grant acquire(const v1::AcquireRequest& request) const;
  [[nodiscard]] v1::Renewed renew(const std::string& token, Millis lease) const;
  [[nodiscard]] v1::Released release(const std::string& token, Millis keep) const;
  [[nodiscard]] v1::LockState inspect(const std::string& name) const;
  // Returns only by throwing.
  void watch(const std::string& name, const std::function<void(v1::LockState&)>& seen) const;
  // Sorted by name.
  [[nodiscard]] std::vector<v1::LockState> list(const std::string& prefix, Millis min_age) const;
  [[nodiscard]] v1::Evicted force_release(const v1::ForceReleaseRequest& request) const;
  [[nodiscard]] v1::BrokerStatus status() const;
  [[nodiscard]] v1::Deadlocks deadlocks() const;
  [[nodiscard]] v1::History history(const std::string& name) const;
  // Those of the busiest names that begin with `prefix`.
  [[nodiscard]] v1::Busiest busiest(const std::string& prefix) const;
  [[nodiscard]] v1::Fleet fleet() const;
  [[nodiscard]] bool is_serving(const std::string& service) const;

 private:
  lockbroker::detail::Endpoint endpoint_;
  Millis timeout_;
};

}  // namespace lockctl
