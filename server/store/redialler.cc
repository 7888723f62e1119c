#include "server/store/redialler.h"

#include <utility>

namespace lockbroker::store {

Redialler::Redialler(GateContext& context, const redis::Node& node, std::function<void()> dialled)
    : context_(context), node_(node), dialled_(std::move(dialled)), alarm_(context.loop, [this] {
        has_turn_ = has_turn_ && is_in_use(Clock::now());
        if (has_turn_) dial();
      }) {}

// Renewals come every third of a lease.
bool Redialler::is_in_use(Time now) const { return used_at_ > now - context_.timing().lease / 2; }

Duration Redialler::wanted_age(Time now) const {
  const Timing& timing = context_.timing();
  if (is_in_use(now)) return Duration(timing.poll_period()) * 8 / 5;
  // Even an idle fleet must find a new master within its quiet period: to restore long holds there,
  // and to depose the old one, which the address may lead to again.
  return timing.lease / 3;
}

bool Redialler::prepare_use(Time now) {
  if (!applies()) return true;
  // Old evidence would shorten what is granted. In use it is kept fresh.
  const bool too_old = reached_at() < now - Timing::grant_window(context_.timing().lease);
  awaited_ = !is_in_use(now) && too_old && failure_.empty();
  if (awaited_) {
    dial();
  } else {
    used_at_ = now;
  }
  return !awaited_;
}

void Redialler::note_shared(Time reached_at) {
  by_others_ = std::max(by_others_, reached_at);
  if (reached_at > node_.reached_at()) has_turn_ = false;
}

void Redialler::take_turn() {
  has_turn_ = true;
  dial();
}

void Redialler::dial_unless_just_done(Time now) {
  if (dialled_at_ < now - context_.timing().poll_period() / 4) dial();
}

void Redialler::dial() {
  if (std::exchange(dialling_, true)) return;
  const Time begun = dialled_at_ = Clock::now();
  context_.deployment.topology().redial(
      [this, begun, alive = std::weak_ptr(alive_)](const std::string& failure) {
        if (alive.expired()) return;
        dialling_ = false;
        failure_ = failure;
        // However slow it was, those that have waited for it do not wait for another.
        if (std::exchange(awaited_, false)) used_at_ = Clock::now();
        if (failure_.empty() && node_.reached_at() < begun) {
          failure_ = "a new connection does not lead to " + node_.address();
        }
        if (has_turn_) alarm_.ring_by(begun + context_.timing().poll_period());
        dialled_();
      });
}

}  // namespace lockbroker::store
