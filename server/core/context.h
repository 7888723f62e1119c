#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <array>
#include <functional>
#include <memory>

#include "server/base/timing.h"
#include "server/config/settings.h"
#include "server/core/actor.h"
#include "server/core/lines.h"
#include "server/core/observer.h"
#include "server/core/sticky/habits.h"
#include "server/core/sticky/reentries.h"
#include "server/store/locks.h"

namespace lockbroker::core {

class Desk;
class FixedLease;
class Load;
class Watch;

// What core needs of the world.
struct Environment {
  const config::Settings& settings;
  Timing timing;
  store::Locks& locks;
  store::Cache* cache;  // may be null
  Stats& stats;
  // Asks for Broker::tick() at this time, in place of any later one asked for.
  std::function<void(Time)> set_alarm;
  // Runs the function once the current call into core has returned.
  std::function<void(std::function<void()>)> defer;
};

// Whose renewal goes first when they have to take turns.
enum class Urgency : uint8_t {
  kOneOfFew,  // a hold of a stream that has few, which must not pay for another's flood
  kHold,
  kQueue,
  kKeep,
  kCount,
};

// Owns the actors, their timers, and all that they share.
class Context : public Environment {
 public:
  explicit Context(Environment environment) : Environment(std::move(environment)), lines(*this) {}

  [[nodiscard]] store::Serial new_serial() { return ++last_serial_; }

  // Makes an actor. One that has the serial already is ended.
  template <class Kind, class... Arguments>
  Kind& make(store::Serial serial, Arguments&&... arguments) {
    auto actor = std::make_unique<Kind>(*this, serial, std::forward<Arguments>(arguments)...);
    return static_cast<Kind&>(add(std::move(actor)));
  }
  // The same, and takes its first step.
  template <class Kind, class... Arguments>
  void start(store::Serial serial, Time now, Arguments&&... arguments) {
    make<Kind>(serial, std::forward<Arguments>(arguments)...).step(now);
  }
  [[nodiscard]] Actor* find(store::Serial serial) const;
  [[nodiscard]] size_t actor_count() const { return actors_.size(); }
  // Actors that start or end meanwhile may be missed.
  void for_each_actor(const std::function<void(Actor&)>& visit) const;

  // Destroys the actors that have ended. Call it only while no actor is running.
  void sweep() { ended_.clear(); }

  // Steps the actors whose time has come, oldest first among equals.
  void tick(Time now);

  void tell(Caller caller, Event::Body&& body, bool last);
  // Steps some of the tasks that waited for the stream's events to go.
  void wake_stalled(Stream& stream, Time now) const;

  // Renewals take turns, so that a million due at once do not queue as a million operations.
  // False means wait: the actor is stepped again when there is room.
  [[nodiscard]] bool begin_renewal(const Actor& actor, Urgency urgency = Urgency::kHold);
  // Wraps the callback of a renewal that has begun.
  template <class Callback>
  auto ending_renewal(const Actor& actor, Callback callback) {
    return [this, callback, names = actor.names()](const store::Result& result) {
      callback(result);
      end_renewal(names, result.now);
    };
  }

  // Whether a listing may fetch a page now. If not, it is stepped when its turn has come.
  [[nodiscard]] bool begin_page(const Actor& actor);
  // The page ends once all the callbacks that share `parts` have been called.
  template <class Callback>
  auto part_of_page(const std::shared_ptr<size_t>& parts, const Callback& callback) {
    ++*parts;
    return [this, parts, callback](auto&&... results) {
      const Time now = time_of(results...);
      callback(std::forward<decltype(results)>(results)...);
      if (--*parts == 0) end_page(now);
    };
  }

  Lines lines;
  Observer observer{settings};
  absl::flat_hash_map<store::Id, FixedLease*> fixed_leases;
  absl::flat_hash_map<std::string_view, Load*> loads;
  absl::flat_hash_map<std::string_view, Watch*> watches;
  absl::flat_hash_map<std::string_view, Desk*> desks;
  Habits habits;
  Reentries reentries;
  size_t holds = 0;        // watched, fixed, and loaders' turns
  size_t held_names = 0;   // the same, each counted by its names
  size_t extra_names = 0;  // of holds and acquires, beyond the first of each
  size_t acquires = 0;     // under way, waiting or not
  size_t borrowers = 0;    // those of them that wait at a desk
  size_t lookups = 0;      // get_or_load commands under way
  size_t releases = 0;     // that Redis has yet to answer

 private:
  friend class Actor;

  Actor& add(std::unique_ptr<Actor> actor);
  void schedule(Actor& actor, Time due);
  void remove(Actor& actor);
  void retire(std::unique_ptr<Actor> actor);
  void bury(Actor& actor);
  void end_renewal(size_t names, Time now);
  void end_page(Time now);
  static Time time_of(const store::Result& result) { return result.now; }
  static Time time_of(const store::ScanPage& /*page*/, Time now) { return now; }

  store::Serial last_serial_ = 0;
  absl::btree_map<std::pair<Time, store::Serial>, Actor*> agenda_;
  Time alarm_ = Time::max();
  bool sweep_due_ = false;
  size_t renewals_ = 0;  // under way, counted by their names
  std::array<Fifo<store::Serial>, static_cast<size_t>(Urgency::kCount)> renewal_backlogs_;
  size_t pages_ = 0;
  Fifo<store::Serial> page_backlog_;
  // Last, since their destructors use the rest.
  absl::flat_hash_map<store::Serial, std::unique_ptr<Actor>> actors_;
  absl::flat_hash_map<Actor*, std::unique_ptr<Actor>> awaiting_redis_;
  std::vector<std::unique_ptr<Actor>> ended_;
};

// The first multiple of `period` after `time`. Timers that share it fire together, as one batch.
[[nodiscard]] inline Time next_multiple(Time time, Duration period) {
  return time + period - time.time_since_epoch() % period;
}

}  // namespace lockbroker::core
