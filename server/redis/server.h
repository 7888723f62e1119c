#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "server/redis/pool.h"
#include "server/redis/subscriber.h"
#include "server/redis/topology.h"

namespace lockbroker::redis {

// A Node as its topology sees it: the pool, the subscriber, and what the polls have said of it.
class Server final : public Node {
 public:
  Server(Loop& loop, const Endpoint& endpoint, const config::Pool& pool,
         const Subscriber::Events& events)
      : address_(to_text(endpoint.address)),
        pool_(std::make_shared<Pool>(loop, endpoint, pool)),
        subscriber_(loop, endpoint, events) {}

  void send(Lane lane, Request request, Pool::Done done) override {
    pool_->send(lane, std::move(request), std::move(done));
  }
  void reconnect() override {
    pool_->reconnect();
    subscriber_.reconnect();
  }
  void resubscribe() override { subscriber_.reconnect(); }
  void set_farewell(Request request) override { pool_->set_farewell(std::move(request)); }
  [[nodiscard]] const std::string& address() const override { return address_; }
  [[nodiscard]] const std::string& cluster_id() const override { return cluster_id_; }
  [[nodiscard]] const std::string& epoch() const override { return epoch_; }
  [[nodiscard]] Time named_at() const override { return named_at_; }
  [[nodiscard]] Time reached_at() const override {
    return reached_at_.value_or(pool_->dialled_at());
  }

  void set_reached_at(std::optional<Time> at) { reached_at_ = at; }
  void set_cluster_id(std::string id) { cluster_id_ = std::move(id); }
  void set_epoch(std::string epoch) { epoch_ = std::move(epoch); }
  void name(Time at) { named_at_ = std::max(named_at_, at); }
  void retire() {
    pool_->retire();
    subscriber_.stop();
  }

  [[nodiscard]] Pool& pool() { return *pool_; }
  [[nodiscard]] Subscriber& subscriber() { return subscriber_; }

 private:
  const std::string address_;
  std::string cluster_id_;
  std::string epoch_;
  Time named_at_ = Time::min();
  std::optional<Time> reached_at_ = Time::max();  // unset if its own address is the configured one
  const std::shared_ptr<Pool> pool_;
  Subscriber subscriber_;
};

}  // namespace lockbroker::redis
