#pragma once

#include "server/core/actor.h"

// The cache's commands that wait for no loader.
namespace lockbroker::core {

// Counts a loaded or put value that Redis does not get, and logs why.
void note_unstored(Context& context, std::string_view key, std::string_view why);

// Ends a turn, or puts, invalidates or clears. It goes on after its caller has gone.
class CacheCommand final : public Task {
 public:
  CacheCommand(Context& context, store::Serial serial, Caller caller, store::CacheOp op);
  ~CacheCommand() override;

  void step(Time now) override;
  void shut_down(Time /*now*/) override {}

 private:
  void on_result(const store::CacheResult& result);
  [[nodiscard]] Event::Body answer_to(const store::CacheResult& result);
  // Tells this broker's waiters, and the loader if that is on another stream.
  void end_turn(const store::CacheResult& result);

  store::CacheOp op_;
  Time started_ = Time::max();
  int64_t dropped_ = 0;
};

// A plain get.
class Fetch final : public Task {
 public:
  Fetch(Context& context, store::Serial serial, Caller caller, std::string key)
      : Task(context, serial, caller), key_(std::move(key)) {}

  void step(Time now) override;
  void orphan(Ending ending, Time now) override;

 private:
  void ask(store::CacheVerb verb);
  void on_result(store::CacheVerb verb, const store::CacheResult& result);

  std::string key_;
  Time started_ = Time::max();
};

}  // namespace lockbroker::core
