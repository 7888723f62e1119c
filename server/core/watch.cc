#include "server/core/watch.h"

#include <algorithm>

#include "server/core/context.h"

namespace lockbroker::core {
namespace {

using store::Outcome;

// A busy lock's watchers see its latest state, not every one. The gap between looks grows with
// what they list.
constexpr std::chrono::microseconds kGapPerParty{200};
// A change of holders must not cost Redis the whole queue for each broker that watches.
constexpr uint16_t kMostWaiters = 100;
constexpr Millis kForeignPoll{500};

bool same_holders(const store::LockView& one, const store::LockView& other) {
  const auto same = [](const store::Listed& a, const store::Listed& b) {
    return a.fence == b.fence && a.kept == b.kept && a.mode == b.mode;
  };
  return one.holder_count == other.holder_count && one.foreign.empty() == other.foreign.empty() &&
         std::ranges::equal(one.holders, other.holders, same);
}

}  // namespace

Watcher::Watcher(Context& context, store::Serial serial, Caller caller, Key key, bool holders_only)
    : Look(context, serial, caller), key_(std::move(key)), holders_only_(holders_only) {}

void Watcher::step(Time now) {
  if (watch_ == nullptr) {
    watch_ = &Watch::join(context_, *this, now);
  } else if (stream()->has_events()) {
    wake_at(next_multiple(now, context_.timing.retry_period() / 4));
  } else {
    wake_at(Time::max());
    tell(State{name_of(key_), watch_->view(holders_only_)});
  }
}

void Watcher::orphan(Ending ending, Time now) {
  watch_->leave(*this);
  Look::orphan(ending, now);
}

Watch::Watch(Context& context, store::Serial serial, Key key, Time now)
    : Actor(context, serial),
      key_(std::move(key)),
      changes_(context.locks.listen(store::Topic::kHolders, key_.text(),
                                    [this](Time heard) { look_soon(heard); })),
      all_told_at_(now) {
  context_.watches[key_.text()] = this;
}

Watch& Watch::join(Context& context, Watcher& watcher, Time now) {
  const auto found = context.watches.find(watcher.key_.text());
  Watch& watch = found == context.watches.end()
                     ? context.make<Watch>(context.new_serial(), watcher.key_, now)
                     : *found->second;
  watch.watchers_[watcher.serial()] = &watcher;
  watch.wanting_waiters_ += watcher.holders_only_ ? 0 : 1;
  watch.look_soon(now);
  return watch;
}

void Watch::leave(const Watcher& watcher) {
  watchers_.erase(watcher.serial());
  wanting_waiters_ -= watcher.holders_only_ ? 0 : 1;
  if (!watchers_.empty()) return;
  context_.watches.erase(key_.text());
  changes_.reset();
  end();
}

std::shared_ptr<const store::LockView> Watch::view(bool holders_only) {
  if (!holders_only || view_->waiters.empty()) return view_;
  if (!holders_view_) {
    store::LockView view = *view_;
    view.waiters.clear();
    holders_view_ = std::make_shared<store::LockView>(std::move(view));
  }
  return holders_view_;
}

void Watch::look_soon(Time now) {
  look_again_ = true;
  if (!awaits_redis()) now < not_before_ ? wake_at(not_before_) : step(now);
}

void Watch::step(Time /*now*/) {
  wake_at(Time::max());
  look_again_ = false;
  last_asked_ = watchers_.rbegin()->first;
  context_.locks.submit(
      {.most_waiters = wanting_waiters_ > 0 ? kMostWaiters : uint16_t{0},
       .key = key_,
       .done = reply_to([this](const store::Result& result) { on_result(result); })});
}

void Watch::on_result(const store::Result& result) {
  if (result.outcome != Outcome::kDone) return on_failure(result);
  const Time now = result.now;
  const store::LockView& view = *result.view;
  const Duration heartbeat = context_.timing.lease * 3 / 4;
  const bool tells_all = !view_ || !same_holders(view, *view_) || now >= all_told_at_ + heartbeat;
  view_ = result.view;
  holders_view_.reset();
  if (tells_all) all_told_at_ = now;
  for (auto next = watchers_.upper_bound(tells_all ? 0 : last_told_);
       next != watchers_.end() && next->first <= last_asked_; ++next) {
    next->second->step(now);
  }
  last_told_ = last_asked_;

  Time next = look_again_ ? now : all_told_at_ + heartbeat;
  for (const store::Listed& holder : view.holders) next = std::min(next, now + holder.expires_in);
  if (!view.foreign.empty()) next = std::min(next, now + kForeignPoll);
  not_before_ = now + std::min<Duration>(kGapPerParty * (view.holders.size() + view.waiters.size()),
                                         heartbeat);
  next = std::max(next, not_before_);
  next <= now ? step(now) : wake_at(next);
}

// Those that have had a state wait out a fault for as long as that is fresh.
void Watch::on_failure(const store::Result& result) {
  const bool stale = result.now > all_told_at_ + context_.timing.lease;
  const bool fails_all = stale || !is_fault(result.outcome);
  std::vector<Watcher*> failing;
  for (const auto& [serial, watcher] : watchers_) {
    if (fails_all || (serial > last_told_ && result.outcome == Outcome::kUnavailable)) {
      failing.push_back(watcher);
    }
  }
  wake_at(not_before_ = next_multiple(result.now, context_.timing.retry_period()));
  for (Watcher* watcher : failing) {
    watcher->answer(failed(result));
    watcher->orphan(Ending::kCut, result.now);
  }
}

}  // namespace lockbroker::core
