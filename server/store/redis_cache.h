#pragma once

#include <deque>
#include <vector>

#include "server/store/cache.h"
#include "server/store/deployment.h"

namespace lockbroker::store {

// Cached values on one deployment. It needs no gate: a forgotten turn costs only a second load.
class RedisCache final : public Cache {
 public:
  RedisCache(Loop& loop, Deployment& deployment, size_t value_limit);

  void set_notice_handler(std::function<void(Notice, Serial, Time)> handler) override {
    notice_ = std::move(handler);
  }
  void submit(CacheOp op) override { enqueue({std::move(op)}); }

 private:
  struct Command {
    CacheOp op;
    bool whole = false;  // a read of a value that is longer than the first read takes
    bool with_source = false;
    int redirects = 0;
    std::string asked;  // the ASK error that sent it to another master
  };
  // Commands of like size, so that a count bounds the bytes in flight.
  struct Queue {
    redis::Lane lane;
    size_t window;
    size_t in_flight = 0;
    std::deque<Command> commands;
  };

  void enqueue(Command command);
  void flush_soon();
  void flush(Queue& queue);
  void write(const Command& command, redis::Request& request) const;
  void read(Command command, redis::Reply reply, redis::Node& node, Time sent);
  void read_value(Command command, std::string_view value, CacheResult result);
  void deliver(std::string_view notices);

  Loop& loop_;
  Deployment& deployment_;
  size_t value_limit_;
  std::string channel_prefix_;
  std::function<void(Notice, Serial, Time)> notice_;
  Queue turns_{redis::Lane::kUpkeep, 1024};
  Queue small_{redis::Lane::kValues, 512};
  Queue large_{redis::Lane::kValues, 4};
  bool flush_due_ = false;
  Subscription notices_;
};

}  // namespace lockbroker::store
