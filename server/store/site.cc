#include "server/store/site.h"

#include <fmt/format.h>

#include <vector>

namespace lockbroker::store {

struct Site::Listener : std::enable_shared_from_this<Listener> {
  Site& site;
  std::string channel;
  Heard heard;

  Listener(Site& owner, std::string name, Heard handler)
      : site(owner), channel(std::move(name)), heard(std::move(handler)) {}
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() {
    const auto entry = site.listeners_.find(channel);
    entry->second.erase(this);
    if (entry->second.empty()) site.listeners_.erase(entry);
    site.topology_->unsubscribe(channel);
  }
};

Site::Site(Loop& loop, const config::Redis& settings, std::string_view broker_id,
           const Timing& timing)
    : layout_(settings.server.database, broker_id),
      topology_(redis::Topology::make(
          loop, settings, {.timeout = timing.timeout, .poll_period = timing.poll_period()},
          {.changed =
               [this] {
                 if (changed_) changed_();
               },
           .message = [this](auto channel, auto message) { dispatch(channel, message); },
           .subscribed = [this](auto channel) { dispatch(channel, {}); }})),
      cluster_(topology_->kind() == redis::Topology::Kind::kCluster) {}

std::string Site::no_master() const {
  std::string trouble = topology_->trouble();
  return trouble.empty() ? "no Redis master is known yet" : trouble;
}

Subscription Site::listen(const std::string& channel, bool sharded, Heard heard) {
  auto listener = std::make_shared<Listener>(*this, channel, std::move(heard));
  listeners_[channel].insert(listener.get());
  topology_->subscribe(channel, sharded);
  return listener;
}

void Site::dispatch(std::string_view channel, std::string_view message) {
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

Fault fault_of(std::string_view error) {
  if (error.starts_with("NOSCRIPT")) return Fault::kNoScript;
  if (error.starts_with("MOVED ")) return Fault::kMoved;
  if (error.starts_with("ASK ")) return Fault::kAsk;
  if (error.starts_with("TRYAGAIN")) return Fault::kTryAgain;
  if (error.find("FLUSHED") != std::string_view::npos) return Fault::kFlushed;
  return Fault::kOther;
}

Result failure(Outcome outcome, std::string detail) {
  return {.outcome = outcome, .now = Clock::now(), .detail = std::move(detail)};
}

Result failure_of(std::string_view error, Site& site, redis::Node& node) {
  const auto mentions = [&](std::string_view word) { return error.find(word) != error.npos; };
  Result result =
      failure(fault_of(error) == Fault::kOther ? Outcome::kUnavailable : Outcome::kInterrupted,
              fmt::format("Redis at {} answered: {}", node.address(), error));
  // A script that fails keeps what it has written.
  result.may_have_run = fault_of(error) == Fault::kOther;
  if (mentions("OOM ")) result.outcome = Outcome::kFull;
  if (mentions("NOPERM") || mentions("user executing the script")) {
    result.outcome = Outcome::kImpossible;
  }
  if (mentions("READONLY")) node.reconnect();
  if (mentions("READONLY") || mentions("CLUSTERDOWN") || mentions("MASTERDOWN")) {
    site.topology().refresh();
  }
  return result;
}

Result failure_of(const redis::Response& response) {
  Result result = failure(Outcome::kInterrupted, response.failure);
  result.may_have_run = response.sent;
  return result;
}

}  // namespace lockbroker::store
