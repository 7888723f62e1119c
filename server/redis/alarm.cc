#include "server/redis/alarm.h"

#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <utility>

#include "server/base/loop.h"

namespace lockbroker::redis {

void post(Loop& loop, std::function<void()> work) { asio::post(loop.executor(), std::move(work)); }

struct Alarm::State {
  asio::steady_timer timer;
  std::function<void()> ring;
  Time due = Time::max();
};

Alarm::Alarm(Loop& loop, std::function<void()> ring)
    : state_(std::make_shared<State>(State{asio::steady_timer(loop.executor()), std::move(ring)})) {
}

Alarm::~Alarm() = default;

void Alarm::ring_by(Time time) {
  if (time >= state_->due) return;
  state_->due = time;
  state_->timer.expires_at(time);
  state_->timer.async_wait([weak = std::weak_ptr(state_), time](asio::error_code error) {
    const auto state = weak.lock();
    if (error || !state || state->due != time) return;
    state->due = Time::max();
    state->ring();
  });
}

}  // namespace lockbroker::redis
