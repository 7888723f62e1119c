#include "server/redis/basic_topology.h"

#include <algorithm>
#include <utility>

namespace lockbroker::redis {
namespace {

constexpr Millis kRefreshGap{50};
constexpr Millis kTroubledPollPeriod{250};

Endpoint endpoint_from(const config::Redis& settings, Topology::Options options) {
  const bool cluster = !settings.sentinel && !settings.cluster_nodes.empty();
  return {.database = cluster ? 0 : settings.server.database,
          .client_name = settings.client_name.empty() ? "lockbroker" : settings.client_name,
          .timeout = options.timeout,
          .connect_timeout =
              settings.connect_timeout > Millis(0) ? *settings.connect_timeout : options.timeout,
          .poll_period = options.poll_period};
}

std::vector<config::Address> seeds_of(const config::Redis& settings) {
  if (settings.sentinel) return settings.sentinel->nodes;
  return settings.cluster_nodes.empty() ? std::vector{settings.server.address}
                                        : settings.cluster_nodes;
}

// `group` is the settings of the data nodes, or of the Sentinels.
std::shared_ptr<Keyring> keyring_of(const auto& group, const config::RedisTls& tls) {
  if (group.keyring) return group.keyring;
  return std::make_shared<Keyring>(Credentials{group.login, make_tls_context(tls)});
}

}  // namespace

BasicTopology::BasicTopology(const Setup& setup)
    : loop_(setup.loop),
      pool_settings_(setup.settings.pool),
      events_(setup.events),
      subscriber_events_{.message = events_.message,
                         .subscribed = events_.subscribed,
                         .moved = [this](std::string_view error) { follow(error); },
                         .failed = [this] { place_all(); }},
      endpoint_(endpoint_from(setup.settings, setup.options)),
      seeds_(seeds_of(setup.settings)),
      keyring_(keyring_of(setup.settings.server, setup.settings.server.tls)),
      sentinel_keyring_(setup.settings.sentinel
                            ? keyring_of(*setup.settings.sentinel, setup.settings.server.tls)
                            : nullptr),
      poll_alarm_(loop_, [this] { on_poll_due(); }),
      change_alarm_(loop_, [this] { announce_change(); }) {
  for (const config::Address& seed : seeds_) configured_address_ += to_text(seed) + ",";
}

BasicTopology::~BasicTopology() {
  for (const auto& server : servers_) server->pool().discard();
}

PoolUse BasicTopology::pool_use() const {
  PoolUse total;
  for (const auto& server : servers_) {
    const PoolUse use = server->pool().use();
    const int subscribers = server->subscriber().open() ? 1 : 0;
    total.open += use.open + subscribers;
    total.busy += use.busy + subscribers;
  }
  return total;
}

void BasicTopology::refresh() {
  if (kind() != Kind::kStandalone) poll_alarm_.ring_by(polled_at_ + kRefreshGap);
}

void BasicTopology::on_poll_due() {
  polled_at_ = Clock::now();
  poll_alarm_.ring_by(polled_at_ + endpoint_.poll_period);
  if (!trouble().empty()) poll_alarm_.ring_by(polled_at_ + kTroubledPollPeriod);
  poll();
}

Server* BasicTopology::server_of(Slot /*slot*/) const {
  return servers_.empty() ? nullptr : servers_.front().get();
}

Endpoint BasicTopology::endpoint_at(const config::Address& address) const {
  Endpoint endpoint = endpoint_;
  endpoint.address = address;
  endpoint.entrance = std::make_shared<Entrance>(keyring_);
  endpoint.certified_hosts = {address.host};
  // Services announce their nodes by IP address, and give them all the certificate of the name that
  // users dial. Whoever holds that certificate already decides where the broker goes.
  if (std::ranges::find(seeds_, address) == seeds_.end()) {
    for (const config::Address& seed : seeds_) endpoint.certified_hosts.push_back(seed.host);
  }
  return endpoint;
}

Endpoint BasicTopology::sentinel_at(const config::Address& address) const {
  Endpoint endpoint = endpoint_at(address);
  endpoint.entrance = std::make_shared<Entrance>(sentinel_keyring_);
  endpoint.database = 0;
  endpoint.sentinel = true;
  return endpoint;
}

std::shared_ptr<Server> BasicTopology::make_server(const config::Address& address) {
  return std::make_shared<Server>(loop_, endpoint_at(address), pool_settings_, subscriber_events_);
}

std::shared_ptr<Node> BasicTopology::visit(const config::Address& address) {
  const auto server = make_server(address);
  server->retire();
  return server;
}

void BasicTopology::set_masters(std::vector<std::shared_ptr<Server>> servers) {
  for (const auto& old : servers_) {
    if (std::ranges::find(servers, old) != servers.end()) continue;
    old->retire();
    if (listener_ == old.get()) listener_ = nullptr;
    for (auto& [channel, subscription] : subscriptions_) {
      if (subscription.home == old.get()) subscription.home = nullptr;
    }
  }
  servers_ = std::move(servers);
  masters_.assign(servers_.begin(), servers_.end());
  for (const auto& server : servers_) server->pool().warm();
}

void BasicTopology::announce_change() {
  place_all();
  events_.changed();
}

void BasicTopology::subscribe(const std::string& channel, bool sharded) {
  Subscription& subscription = subscriptions_[channel];
  if (subscription.count++ > 0) return;
  subscription.sharded = sharded && kind() == Kind::kCluster;
  subscription.slot = slot_of(channel);
  place(channel, subscription);
}

void BasicTopology::unsubscribe(const std::string& channel) {
  const auto found = subscriptions_.find(channel);
  if (found == subscriptions_.end() || --found->second.count > 0) return;
  if (Server* home = found->second.home) home->subscriber().remove(channel, found->second.sharded);
  subscriptions_.erase(found);
}

void BasicTopology::place(const std::string& channel, Subscription& subscription) {
  Server* const home = subscription.sharded ? server_of(subscription.slot) : listener_;
  Server* const old = std::exchange(subscription.home, home);
  if (home == old) return;
  if (old != nullptr) old->subscriber().remove(channel, subscription.sharded);
  if (home != nullptr) home->subscriber().add(channel, subscription.sharded);
}

void BasicTopology::place_all() {
  choose_listener();
  for (auto& [channel, subscription] : subscriptions_) place(channel, subscription);
}

void BasicTopology::choose_listener() {
  const auto healthy = [](Server& server) {
    return !server.subscriber().failing() && server.pool().trouble().empty();
  };
  if (listener_ != nullptr && healthy(*listener_)) return;
  for (const auto& server : servers_) {
    if (listener_ == nullptr || healthy(*server)) listener_ = server.get();
  }
}

}  // namespace lockbroker::redis
