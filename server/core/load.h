#pragma once

#include <absl/container/btree_map.h>

#include "server/core/actor.h"

namespace lockbroker::core {

class Load;

// One get_or_load command, until it has the value or the turn to load it.
class Lookup final : public Task {
 public:
  Lookup(Context& context, store::Serial serial, Caller caller, std::string key, Time arrived,
         Time deadline);
  ~Lookup() override;

  void step(Time now) override;
  void release(const Parting& parting, Time now) override;
  void orphan(Ending ending, Time now) override;

 private:
  friend class Load;
  void give(const store::Value& value);
  void take_turn(store::Serial serial, const store::Id& id, const store::Result& result);
  void finish(Event::Body last, Time now);

  std::string key_;
  Time arrived_;
  Time deadline_;
  Load* load_ = nullptr;
  uint64_t place_ = 0;
};

// This broker's lookups of one key. They share each trip to Redis, and one wait for a loader.
class Load final : public Actor {
 public:
  Load(Context& context, store::Serial serial, std::string key);

  static void join(Context& context, Lookup& lookup, Time now);
  void leave(Lookup& lookup, Time now);

  void step(Time now) override;
  void on_notice(store::Notice /*notice*/, Time now) override { step(now); }

  // Why the lookups are still waiting.
  [[nodiscard]] const Failed& obstacle() const { return obstacle_; }

 private:
  void ask(store::CacheVerb verb);
  void on_result(const store::CacheResult& result);
  void pass_turn(const store::Result& result);
  void wait(const store::Result& result);
  // Takes out the first lookup that arrived before the last trip, or gives null.
  Lookup* next_served();
  void carry_on(Time now);

  std::string key_;
  absl::btree_map<uint64_t, Lookup*> lookups_;
  uint64_t places_ = 0;
  // A later lookup may have seen an invalidation that the trip did not.
  uint64_t last_served_ = 0;
  uint64_t last_waiting_ = 0;
  store::CacheVerb asked_ = store::CacheVerb::kRead;
  store::Id turn_id_{};
  bool may_have_turn_ = false;
  bool step_again_ = false;
  Failed obstacle_{Refusal::kBusy};
};

}  // namespace lockbroker::core
