#pragma once

#include <asio/any_io_executor.hpp>
#include <asio/io_context.hpp>
#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "server/base/time.h"

namespace lockbroker {

// Serialises all the broker's work into turns. Any thread may take a turn, so a gRPC thread
// writes to Redis itself, and the Redis thread answers clients itself, with no hand-over between.
class Loop {
 public:
  // Gives its thread sole use of all that runs on the loop. Turns nest.
  class Turn {
   public:
    explicit Turn(Loop& loop);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    Loop& loop_;
  };

  // Handlers of the sockets and timers made with this executor each run in a turn.
  [[nodiscard]] asio::any_io_executor executor();

  // Runs `work` as the current turn ends, which is how batches form. Call it within a turn.
  void defer(std::function<void()> work);

  // Whether another thread has long been waiting for a turn. It will have the next one, and the
  // current one should take on no more work.
  [[nodiscard]] bool is_overdue() const;

  // Serves sockets and timers on this thread until stop(), which any thread may call.
  void run();
  void stop();

 private:
  [[nodiscard]] bool enter_at_once();
  void wait_to_enter();

  std::recursive_mutex mutex_;
  std::mutex door_;  // held by the one thread that waits for `mutex_`
  std::atomic<Time> awaited_since_ = Time::max();
  int depth_ = 0;
  std::vector<std::function<void()>> deferred_;
  asio::io_context io_;
};

}  // namespace lockbroker
