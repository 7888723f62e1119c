#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>
#include <vector>

#include "server/redis/alarm.h"
#include "server/redis/server.h"
#include "server/redis/topology.h"

namespace lockbroker::redis {

// What the three topologies share: the list of masters, the subscriptions, and the pace of polls.
class BasicTopology : public Topology {
 public:
  struct Setup {
    Loop& loop;
    const config::Redis& settings;
    Options options;
    Events events;
  };

  explicit BasicTopology(const Setup& setup);
  ~BasicTopology() override;

  [[nodiscard]] const std::vector<std::shared_ptr<Node>>& masters() const final { return masters_; }
  [[nodiscard]] Node* master_of(Slot slot) const final { return server_of(slot); }
  [[nodiscard]] PoolUse pool_use() const final;
  void refresh() final;
  Node* follow(std::string_view /*error*/) override { return nullptr; }
  void redial(std::function<void(const std::string&)> /*done*/) override {}
  [[nodiscard]] const std::string& configured_address() const final { return configured_address_; }
  [[nodiscard]] std::shared_ptr<Node> visit(const config::Address& address) final;
  void subscribe(const std::string& channel, bool sharded) final;
  void unsubscribe(const std::string& channel) final;

 protected:
  // Called each poll period, and sooner after refresh() or while there is trouble.
  virtual void poll() = 0;
  [[nodiscard]] virtual Server* server_of(Slot slot) const;

  [[nodiscard]] Loop& loop() const { return loop_; }
  [[nodiscard]] Endpoint endpoint_at(const config::Address& address) const;
  [[nodiscard]] Endpoint sentinel_at(const config::Address& address) const;
  [[nodiscard]] std::shared_ptr<Server> make_server(const config::Address& address);
  [[nodiscard]] const std::vector<std::shared_ptr<Server>>& servers() const { return servers_; }

  // Retires the masters that are not among these. Follow it with announce_change().
  void set_masters(std::vector<std::shared_ptr<Server>> servers);
  void announce_change();
  void announce_change_soon() { change_alarm_.ring_by(Clock::now()); }

 private:
  struct Subscription {
    size_t count = 0;
    bool sharded = false;
    Slot slot = 0;
    Server* home = nullptr;  // one of the masters
  };

  void on_poll_due();
  void place(const std::string& channel, Subscription& subscription);
  void place_all();
  void choose_listener();

  Loop& loop_;
  const config::Pool pool_settings_;
  const Events events_;
  const Subscriber::Events subscriber_events_;
  const Endpoint endpoint_;
  const std::vector<config::Address> seeds_;  // the addresses that the settings name
  std::string configured_address_;
  const std::shared_ptr<Keyring> keyring_;
  const std::shared_ptr<Keyring> sentinel_keyring_;

  std::vector<std::shared_ptr<Server>> servers_;
  std::vector<std::shared_ptr<Node>> masters_;  // the same
  absl::flat_hash_map<std::string, Subscription> subscriptions_;
  Server* listener_ = nullptr;  // the home of the channels that are not sharded

  Time polled_at_;
  Alarm poll_alarm_;
  Alarm change_alarm_;
};

[[nodiscard]] std::unique_ptr<Topology> make_sentinel_topology(const BasicTopology::Setup& setup);
[[nodiscard]] std::unique_ptr<Topology> make_cluster_topology(const BasicTopology::Setup& setup);

}  // namespace lockbroker::redis
