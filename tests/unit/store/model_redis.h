#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "server/store/batch.h"

struct redisContext;

namespace lockbroker::store::model {

// A private redis-server that runs the real lock script by a clock that the test moves, so that a
// seed replays exactly and a lease runs out without a sleep. Throws if Redis fails.
class ClockedRedis {
 public:
  // Far ahead of the real clock, so that Redis expires nothing by itself.
  static constexpr int64_t kStart = 8'000'000'000'000;

  ClockedRedis();
  ClockedRedis(const ClockedRedis&) = delete;
  ClockedRedis& operator=(const ClockedRedis&) = delete;
  ~ClockedRedis();

  [[nodiscard]] int64_t now() const { return now_; }

  // Moves the clock, and deletes the keys whose time has come.
  void pass(int64_t millis);

  // Runs the operations as the broker with this layout. Returns the notices for every broker.
  // `opens_at` is the end of a quiet period, if there is one.
  std::string run(const Layout& layout, std::vector<Op> ops, uint32_t queue_limit,
                  int64_t opens_at = 0);

  // Loses every lock, and the fence counter.
  void flush();

  // Whether the last batch left a lock with chores to do.
  [[nodiscard]] bool is_unfinished() const { return unfinished_; }
  // How many commands Redis has run, those of scripts too.
  int64_t commands_run();

  // When the key expires: -1 for never, and -2 if there is no such key.
  int64_t expiry_of(const std::string& key);

  // All keys but the broker's own and the clock.
  std::vector<std::string> lock_keys();

 private:
  using Connection = std::unique_ptr<redisContext, void (*)(redisContext*)>;

  redis::Response call(std::initializer_list<std::string_view> words);
  std::string published();

  std::filesystem::path folder_;
  pid_t pid_ = 0;
  Connection commands_;
  Connection subscriber_;
  std::string sha_;
  int64_t now_ = kStart;
  bool unfinished_ = false;
};

}  // namespace lockbroker::store::model
