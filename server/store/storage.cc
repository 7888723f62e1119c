#include "server/store/storage.h"

#include "server/store/redis_cache.h"
#include "server/store/redis_locks.h"
#include "server/store/redlock.h"

namespace lockbroker::store {

Storage::Storage(Loop& loop, const config::Settings& settings, const Timing& timing, bool dev,
                 Stats& stats)
    : redlock_(!settings.redlock_nodes.empty()) {
  const auto add_site = [&](const config::Redis& redis) -> Site& {
    return *sites_.emplace_back(std::make_unique<Site>(loop, redis, settings.id, timing));
  };
  const RedisLocks::Options options{.timing = timing,
                                    .allow_eviction = settings.allow_eviction,
                                    .trust_first_master = dev && !redlock_,
                                    .quorum = redlock_,
                                    .queue_limit = static_cast<uint32_t>(settings.limits.queue)};
  if (settings.redis) {
    Site& site = add_site(*settings.redis);
    cache_ = std::make_unique<RedisCache>(loop, site, settings.limits.value_bytes);
    if (!options.quorum) locks_ = std::make_unique<RedisLocks>(loop, site, options, stats);
  }
  if (!options.quorum) return;

  std::vector<std::unique_ptr<Locks>> nodes;
  for (const config::RedisServer& server : settings.redlock_nodes) {
    config::Redis redis = settings.redis.value_or(config::Redis{});
    redis.server = server;
    redis.sentinel.reset();
    redis.cluster_nodes.clear();
    nodes.push_back(std::make_unique<RedisLocks>(loop, add_site(redis), options, stats));
  }
  locks_ = std::make_unique<Redlock>(loop, std::move(nodes), timing);
}

Storage::~Storage() = default;

void Storage::describe(Snapshot& snapshot) const {
  constexpr std::array kNames{"standalone", "sentinel", "cluster"};
  snapshot.topology =
      redlock_ ? "redlock" : kNames[static_cast<size_t>(sites_.front()->topology().kind())];
  for (const auto& site : sites_) {
    const redis::PoolUse use = site->topology().pool_use();
    snapshot.connections_open += use.open;
    snapshot.connections_busy += use.busy;
  }
}

}  // namespace lockbroker::store
