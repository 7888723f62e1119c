#pragma once

#include <absl/container/btree_map.h>

#include "server/core/actor.h"

namespace lockbroker::core {

class Load;

// One get_or_load command, until it has the value or the turn to load it.
class Lookup final : public Task {
 public:
  Lookup(Context& context, store::Serial serial, Caller caller, std::string key, Millis window,
         Time arrived, Time deadline);
  ~Lookup() override;

  void step(Time now) override;
  void release(const Parting& parting, Time now) override;
  void orphan(Ending ending, Time now) override;

 private:
  friend class Load;
  void give(const Cached& cached);
  void take_turn(store::Serial serial, const store::Id& id, const store::Result& result);
  void finish(Event::Body last, Time now);

  std::string key_;
  Millis window_;  // for how long after its TTL a value will do
  Time arrived_;
  Time deadline_;
  Load* load_ = nullptr;
  uint64_t place_ = 0;
};

// This broker's lookups of one key. They share each trip to Redis, and one wait for a loader.
// It lasts for as long as there are any, or one of them is the loader. While Redis is out of reach
// it gives out turns by itself, one at a time.
class Load final : public Actor {
 public:
  // A turn that one of this broker's callers has.
  struct Turn {
    store::Serial loader = 0;
    store::Id id{};
    store::Fence number = 0;
    bool is_in_redis = true;
    bool is_takeover = false;
    bool is_void = false;  // later lookups must not get its value
  };

  Load(Context& context, store::Serial serial, std::string key);

  [[nodiscard]] static Load* find(const Context& context, std::string_view key);
  // Null unless this broker gave out that turn, and it is still the key's latest.
  [[nodiscard]] static const Turn* find_turn(const Context& context, std::string_view key,
                                             const store::Id& id);
  // Does nothing unless find_turn() finds it.
  static void end_turn(Context& context, std::string_view key, const store::Id& id, Time now);

  static void join(Context& context, Lookup& lookup, Time now);
  void leave(Lookup& lookup, Time now);
  // The key is being invalidated, which Redis may never hear of.
  void void_turn();
  void hand_out(const store::Handout& handout, Time now);

  void step(Time now) override;
  void on_notice(store::Notice /*notice*/, Time now) override { step(now); }

 private:
  // Lookups have rising places. Each `last_` is the last place that something holds for.
  struct Queue {
    absl::btree_map<uint64_t, Lookup*> lookups;
    uint64_t last_place = 0;
    // They came before the last trip. A later one may have seen an invalidation that it did not.
    uint64_t last_served = 0;
    uint64_t last_waiting = 0;   // their timers are set
    uint64_t last_let_down = 0;  // they have seen a loader fail
    uint64_t last_awaiting = 0;  // what comes of `awaited_turn` is new enough for them
    store::Fence awaited_turn = 0;
    store::Askers askers;
  };

  [[nodiscard]] Lookup& first() const { return *queue_.lookups.begin()->second; }
  void ask(store::CacheVerb verb, Time now);
  void on_result(const store::CacheResult& result);
  void on_fault(const store::Result& result);
  void pass_turn(const store::CacheResult& result, bool is_in_redis);
  // Gives `stale` to those whom the last trip served and whom it suits. The others wait.
  void await_turn(store::Fence turn, const std::optional<store::Stale>& stale, Time now);
  // Takes out the first lookup, or gives null if its place is after `last`.
  Lookup* take_first(uint64_t last);
  void carry_on(Time now);

  std::string key_;
  Queue queue_;
  std::optional<Turn> own_turn_;
  store::CacheVerb asked_ = store::CacheVerb::kRead;
  Time asked_at_;
  Millis asked_window_{0};
  Time troubled_since_ = Time::max();
  store::Id turn_id_{};
  bool may_have_turn_ = false;
  bool step_again_ = false;
};

}  // namespace lockbroker::core
