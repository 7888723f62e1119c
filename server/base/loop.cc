#include "server/base/loop.h"

#include <asio/execution.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/prefer.hpp>
#include <asio/query.hpp>
#include <asio/require.hpp>
#include <utility>

namespace lockbroker {
namespace {

constexpr Millis kLongWait{5};

// An Asio executor that runs each function of `Inner` in a turn.
template <class Inner>
struct TurnExecutor {
  Loop* loop;
  Inner inner;

  template <class Property>
  auto query(Property property) const noexcept -> decltype(asio::query(inner, property)) {
    return asio::query(inner, property);
  }

  template <class Property>
  auto require(Property property) const
      -> TurnExecutor<std::decay_t<decltype(asio::require(inner, property))>> {
    return {loop, asio::require(inner, property)};
  }

  template <class Function>
  void execute(Function function) const {
    asio::execution::execute(inner, [owner = loop, function = std::move(function)]() mutable {
      const Loop::Turn turn(*owner);
      // Moved here so that what it owns is destroyed within the turn too.
      Function running = std::move(function);
      running();
    });
  }

  bool operator==(const TurnExecutor&) const noexcept = default;
};

}  // namespace

bool Loop::is_overdue() const {
  const Time since = awaited_since_.load(std::memory_order_relaxed);
  return since != Time::max() && Clock::now() > since + kLongWait;
}

// A mutex is not fair: a thread that is flooded with requests could keep renewals out for ever.
bool Loop::enter_at_once() {
  if (!mutex_.try_lock()) return false;
  if (depth_ > 0 || !is_overdue()) return true;
  mutex_.unlock();
  return false;
}

void Loop::wait_to_enter() {
  const std::scoped_lock at_the_door(door_);
  awaited_since_.store(Clock::now(), std::memory_order_relaxed);
  mutex_.lock();
  awaited_since_.store(Time::max(), std::memory_order_relaxed);
}

Loop::Turn::Turn(Loop& loop) : loop_(loop) {
  if (!loop_.enter_at_once()) loop_.wait_to_enter();
  ++loop_.depth_;
}

Loop::Turn::~Turn() {
  if (loop_.depth_ == 1) {
    // By index, since deferred work may defer more.
    for (size_t i = 0; i < loop_.deferred_.size(); ++i) {  // NOLINT(modernize-loop-convert)
      std::exchange(loop_.deferred_[i], nullptr)();
    }
    loop_.deferred_.clear();
  }
  --loop_.depth_;
  loop_.mutex_.unlock();
}

asio::any_io_executor Loop::executor() {
  return TurnExecutor<asio::io_context::executor_type>{this, io_.get_executor()};
}

void Loop::defer(std::function<void()> work) { deferred_.push_back(std::move(work)); }

void Loop::run() {
  const auto stay = asio::make_work_guard(io_);
  io_.run();
}

void Loop::stop() { io_.stop(); }

}  // namespace lockbroker
