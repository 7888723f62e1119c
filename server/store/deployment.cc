#include "server/store/deployment.h"

#include <vector>

namespace lockbroker::store {

struct Deployment::Listener : std::enable_shared_from_this<Listener> {
  Deployment& deployment;
  std::string channel;
  Heard heard;

  Listener(Deployment& owner, std::string name, Heard handler)
      : deployment(owner), channel(std::move(name)), heard(std::move(handler)) {}
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() {
    const auto entry = deployment.listeners_.find(channel);
    entry->second.erase(this);
    if (entry->second.empty()) deployment.listeners_.erase(entry);
    deployment.topology_->unsubscribe(channel);
  }
};

Deployment::Deployment(Loop& loop, const config::Redis& settings, std::string_view broker_id,
                       const Timing& timing)
    : layout_(settings.server.database, broker_id),
      timing_(timing),
      topology_(redis::Topology::make(
          loop, settings, {.timeout = timing.timeout, .poll_period = timing.poll_period()},
          {.changed =
               [this] {
                 for (const auto& changed : changed_) changed();
               },
           .message = [this](auto channel, auto message) { dispatch(channel, message); },
           .subscribed = [this](auto channel) { dispatch(channel, {}); }})),
      cluster_(topology_->kind() == redis::Topology::Kind::kCluster) {}

std::string Deployment::no_master() const {
  std::string trouble = topology_->trouble();
  return trouble.empty() ? "no Redis master is known yet" : trouble;
}

Subscription Deployment::listen(const std::string& channel, bool sharded, Heard heard) {
  auto listener = std::make_shared<Listener>(*this, channel, std::move(heard));
  listeners_[channel].insert(listener.get());
  topology_->subscribe(channel, sharded);
  return listener;
}

void Deployment::dispatch(std::string_view channel, std::string_view message) {
  const auto entry = listeners_.find(absl::string_view(channel.data(), channel.size()));
  if (entry == listeners_.end()) return;
  // A listener may end subscriptions, its own too.
  std::vector<std::weak_ptr<Listener>> listeners;
  listeners.reserve(entry->second.size());
  for (Listener* listener : entry->second) listeners.push_back(listener->weak_from_this());
  for (const auto& weak : listeners) {
    if (const auto listener = weak.lock()) listener->heard(message);
  }
}

}  // namespace lockbroker::store
