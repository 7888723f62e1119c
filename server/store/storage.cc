#include "server/store/storage.h"

#include "server/store/redis_cache.h"
#include "server/store/redis_locks.h"
#include "server/store/redlock.h"

namespace lockbroker::store {

Storage::Storage(Loop& loop, const config::Settings& settings, const Timing& timing, bool dev,
                 Stats& stats)
    : redlock_(!settings.redlock_nodes.empty()) {
  const auto add_deployment = [&](const config::Redis& redis) -> Deployment& {
    return *deployments_.emplace_back(
        std::make_unique<Deployment>(loop, redis, settings.id, timing));
  };
  const LockOptions options{.timing = timing,
                            .trust_first_master = dev && !redlock_,
                            .quorum = redlock_,
                            .queue_limit = static_cast<uint32_t>(settings.limits.queue)};
  if (settings.redis) {
    Deployment& deployment = add_deployment(*settings.redis);
    cache_ = std::make_unique<RedisCache>(loop, deployment, settings.limits.value_bytes);
    if (!options.quorum) locks_ = std::make_unique<RedisLocks>(loop, deployment, options, stats);
  }
  if (!options.quorum) return;

  std::vector<std::unique_ptr<Locks>> nodes;
  for (const config::RedisServer& server : settings.redlock_nodes) {
    config::Redis redis = settings.redis.value_or(config::Redis{});
    redis.server = server;
    redis.sentinel.reset();
    redis.cluster_nodes.clear();
    nodes.push_back(std::make_unique<RedisLocks>(loop, add_deployment(redis), options, stats));
  }
  locks_ = std::make_unique<Redlock>(loop, std::move(nodes), timing);
}

Storage::~Storage() = default;

std::vector<Deployment*> Storage::lock_deployments() const {
  std::vector<Deployment*> all;
  for (size_t i = redlock_ && cache_ ? 1 : 0; i < deployments_.size(); ++i) {
    all.push_back(deployments_[i].get());
  }
  return all;
}

void Storage::describe(Snapshot& snapshot) const {
  constexpr std::array kNames{"standalone", "sentinel", "cluster"};
  snapshot.topology =
      redlock_ ? "redlock" : kNames[static_cast<size_t>(deployments_.front()->topology().kind())];
  for (const auto& deployment : deployments_) {
    const redis::PoolUse use = deployment->topology().pool_use();
    snapshot.connections_open += use.open;
    snapshot.connections_busy += use.busy;
  }
}

}  // namespace lockbroker::store
