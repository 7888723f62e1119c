#pragma once

#include <deque>
#include <map>
#include <vector>

#include "server/store/cache_drops.h"
#include "server/store/cache_master.h"

namespace lockbroker::store {

// Cached values on one deployment. It needs no gate: a forgotten turn costs only a second load.
class RedisCache final : public Cache {
 public:
  RedisCache(Loop& loop, Deployment& deployment, size_t value_limit);

  void set_news(News news) override { news_ = std::move(news); }
  void submit(CacheOp op) override;

 private:
  struct Command {
    CacheOp op;
    bool whole = false;  // its reply has a value that is longer than a first try takes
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

  // Clears of one prefix that have yet to start. One scan serves them all.
  using Clears = std::map<std::string, std::vector<Dropped>>;

  void follow_topology();
  void start_clears();
  [[nodiscard]] CacheMaster* master_for(const Command& command) const;
  void release_held();
  void enqueue(Command command);
  void flush_soon();
  void flush(Queue& queue);
  void send(Queue& queue, CacheMaster& master, std::vector<Command> commands);
  void write(const Command& command, redis::Request& request) const;
  void read(Command command, redis::Reply reply, redis::Node& node, Time sent);
  void read_value(Command command, std::string_view value, CacheResult result);
  void deliver(std::string_view notices) const;
  void read_handout(std::string_view message) const;

  Loop& loop_;
  Deployment& deployment_;
  size_t value_limit_;
  std::string channel_prefix_;
  News news_;
  CacheMaster::Context context_;
  std::vector<std::shared_ptr<CacheMaster>> masters_;
  Queue turns_{redis::Lane::kUpkeep, 1024};
  Queue small_{redis::Lane::kValues, 512};
  Queue large_{redis::Lane::kValues, 4};
  std::vector<Command> held_;  // until their master admits them
  Clears clears_;
  std::deque<Clears::iterator> clear_order_;
  size_t clears_under_way_ = 0;
  bool flush_due_ = false;
  Subscription notices_;
  Subscription handouts_;
};

}  // namespace lockbroker::store
