#include "server/store/redis_locks.h"

#include <fmt/format.h>

#include "server/store/scan.h"

namespace lockbroker::store {

RedisLocks::RedisLocks(Loop& loop, Deployment& deployment, const LockOptions& options, Stats& stats)
    : loop_(loop),
      deployment_(deployment),
      gates_({.loop = loop,
              .deployment = deployment,
              .options = options,
              .stats = stats,
              .changed = [this](GateContext::News news) { on_change(news); }}),
      dispatcher_(loop, deployment, gates_, stats,
                  [this](std::string_view notices) { deliver(notices); }),
      pager_(loop, [this](Op&& op) { dispatcher_.submit(std::move(op)); }),
      long_holds_(gates_, [this](Op&& op) { send(std::move(op)); }),
      notices_(deployment.listen(fmt::format("{}broker:{}", deployment.layout().channel_prefix(),
                                             deployment.layout().instance()),
                                 false, [this](std::string_view message) {
                                   message.empty() ? events_.missed(Clock::now())
                                                   : deliver(message);
                                 })) {}

void RedisLocks::on_change(GateContext::News news) {
  if (news == GateContext::News::kNewEra || news == GateContext::News::kLongerQuiet) {
    const Time now = Clock::now();
    if (news == GateContext::News::kNewEra) long_holds_.on_loss(now);
    long_holds_.on_closed(now);
    events_.closed(now);
  }
  if (news == GateContext::News::kSlotsMoved) long_holds_.on_slots_moved();
  dispatcher_.flush_soon();
}

void RedisLocks::deliver(std::string_view notices) const {
  for_each_notice(notices, [this, now = Clock::now()](Notice notice, Serial serial) {
    events_.notice(notice, serial, now);
  });
}

Subscription RedisLocks::listen(Topic topic, std::string_view key,
                                std::function<void(Time)> heard) {
  const auto hear = [heard = std::move(heard)](std::string_view) { heard(Clock::now()); };
  if (topic == Topic::kHolders) {
    return deployment_.listen(deployment_.layout().watch_channel(deployment_.tag_of(key), key),
                              true, hear);
  }
  return std::make_shared<std::array<Subscription, 2>>(std::array{
      deployment_.listen(Layout::redisson_channel("redisson_lock__channel", key), true, hear),
      deployment_.listen(Layout::redisson_channel("redisson_rwlock", key), true, hear)});
}

void RedisLocks::scan(std::string_view prefix, ScanCursor cursor,
                      std::function<void(ScanPage, Time)> done) {
  scan_hashes(loop_, deployment_, prefix, cursor, std::move(done));
}

}  // namespace lockbroker::store
