#include "server/redis/rotation.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "server/config/files.h"
#include "server/config/values.h"

namespace lockbroker::redis {
namespace {

constexpr Millis kPollPeriod{1000};
// Files that change within this long of being read were still being written.
constexpr Millis kSettling{200};

// Calls visit(name, login, tls, keyring) for each group of servers.
void for_each_group(config::Settings& settings, const auto& visit) {
  if (auto& redis = settings.redis) {
    config::RedisServer& server = redis->server;
    visit("Redis", server.login, server.tls, server.keyring);
    if (auto& sentinel = redis->sentinel) {
      visit("the Sentinels", sentinel->login, server.tls, sentinel->keyring);
    }
  }
  for (config::RedisServer& node : settings.redlock_nodes) {
    visit("the Redlock node " + config::format(node.address), node.login, node.tls, node.keyring);
  }
}

bool overlap(const std::vector<config::Address>& some, const std::vector<config::Address>& others) {
  return std::ranges::find_first_of(some, others) != some.end();
}

// Lists of seeds are edited as nodes come and go, so one in common is enough.
bool same_servers(const config::Redis& one, const config::Redis& other) {
  if (one.sentinel && other.sentinel) {
    return one.sentinel->master == other.sentinel->master &&
           overlap(one.sentinel->nodes, other.sentinel->nodes);
  }
  if (one.sentinel || other.sentinel) return false;
  if (one.cluster_nodes.empty() && other.cluster_nodes.empty()) {
    return one.server.address == other.server.address;
  }
  return overlap(one.cluster_nodes, other.cluster_nodes);
}

}  // namespace

Rotation::Rotation(config::Loaded& loaded)
    : sources_(loaded.sources), started_with_(loaded.settings) {
  for_each_group(loaded.settings, [this](const std::string& name, const auto& login,
                                         const auto& tls, auto& keyring) {
    keyring = std::make_shared<Keyring>(Credentials{login, make_tls_context(tls)});
    groups_[name] = {login, tls, keyring};
  });
  thread_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

void Rotation::watch(const std::stop_token& stop) {
  config::files::Footprint footprint;
  bool due = true;  // the files may have changed since the start
  std::string reported;
  while (pause(stop, kPollPeriod)) {
    if (!due && !footprint.changed()) continue;
    std::optional<config::Settings> settings;
    std::string trouble;
    try {
      footprint.record([&] { settings = config::load(sources_).settings; });
    } catch (const std::exception& error) {
      trouble = error.what();
    }
    // A failure may pass with no change to any file, as when descriptors have run out.
    due = !settings;
    if (!pause(stop, kSettling) || footprint.changed()) continue;
    if (settings) trouble = take_up(*std::move(settings));
    if (std::exchange(reported, trouble) != trouble && !trouble.empty()) {
      spdlog::warn("the configuration has changed, but is not taken up: {}", trouble);
    }
  }
}

bool Rotation::pause(const std::stop_token& stop, Millis length) {
  std::mutex unshared;
  std::unique_lock lock(unshared);
  return !never_notified_.wait_for(lock, stop, length, [&] { return stop.stop_requested(); });
}

std::string Rotation::take_up(config::Settings settings) {
  constexpr const char* kOtherRedis = "it names another Redis, and that takes a restart";
  std::string trouble;
  // One server's password must never be sent to another.
  if (settings.redis && started_with_.redis &&
      !same_servers(*settings.redis, *started_with_.redis)) {
    settings.redis.reset();
    trouble = kOtherRedis;
  }
  for_each_group(settings, [&](const std::string& name, const config::Login& login,
                               const config::RedisTls& tls, const auto& /*keyring*/) {
    const auto found = groups_.find(name);
    if (found == groups_.end()) return void(trouble = kOtherRedis);
    Group& group = found->second;
    if (tls.enabled != group.tls.enabled) {
      return void(trouble = "it turns TLS on or off for " + name + ", and that takes a restart");
    }
    Credentials credentials{login, group.keyring->newest().tls};
    if (std::exchange(group.login, login) != login) spdlog::info("read a new login for {}", name);
    try {
      if (tls != group.tls) {
        credentials.tls = make_tls_context(tls);
        group.tls = tls;
        spdlog::info("read new TLS certificates for {}", name);
      }
    } catch (const std::runtime_error& error) {
      trouble = error.what();
    }
    group.keyring->set_newest(std::move(credentials));
  });
  return trouble;
}

}  // namespace lockbroker::redis
