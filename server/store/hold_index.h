#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <functional>
#include <optional>
#include <string>

#include "server/redis/alarm.h"
#include "server/store/gates.h"
#include "server/store/recent_ends.h"

namespace lockbroker::store {

// A fixed lease or a keep, on one lock, with all that it takes to restore it.
struct LongHold {
  Key key;
  Party party;
  std::string label;
  Fence fence = 0;
  Time expires;
  bool kept = false;
};

// The index of long holds in Redis, through which brokers learn of each other's. It writes this
// broker's changes, and follows those of the rest. scripts/index.lua has the format.
class HoldIndex {
 public:
  static constexpr size_t kLimit = 10'000;

  struct Events {
    std::function<void(const Id&, LongHold)> put;
    std::function<void(const Id&, End)> ended;
    // Changes may have been missed, and these are all that the index has. They are put anew.
    std::function<void(const absl::flat_hash_set<Id>&)> listed;
    // Whether the broker would like the turn to restore, which one has at a time.
    std::function<bool()> wants_turn;
    std::function<void(bool)> on_turn;  // false if another broker has it
  };

  HoldIndex(Gates& gates, Events events);

  // A hold and the keep that follows it have different ids.
  [[nodiscard]] static Id id_of(const Key& key, const Id& party, bool kept);

  // These leave as this turn of the loop ends, and so before the client hears of them.
  void put(const Id& id, LongHold hold);
  void end(const Id& id, End end);
  void read_soon();
  // It grows with the size of the fleet, from 1 to 50.
  [[nodiscard]] int64_t crowding() const { return std::max<int64_t>(gap_ / Millis(20), 1); }

 private:
  struct Change {
    End end;                       // of a hold that has not ended, only the fence
    std::optional<LongHold> hold;  // nothing if it has ended

    // A stale token's release says nothing of a later hold with its id.
    [[nodiscard]] bool replaces(const Change& earlier) const { return hold || end >= earlier.end; }
  };
  using Changes = absl::flat_hash_map<Id, Change>;

  void change(const Id& id, Change change);
  [[nodiscard]] Millis turn_length() const { return context_.timing().lease / 10; }
  void exchange();
  void on_reply(redis::Reply reply, bool wanted_turn);
  void on_failure(Changes unsent, bool wanted_turn);
  void note_refused(int64_t count);

  Gates& gates_;
  GateContext& context_;
  Events events_;
  std::string channel_;
  Changes unsent_;
  absl::flat_hash_set<Id> wanted_;
  std::string edition_;
  int64_t page_ = 0;
  Millis gap_{0};
  Time read_at_;
  Time turn_at_ = Time::min();
  Time refusal_logged_at_ = Time::min();
  int exchanges_ = 0;  // under way
  bool write_due_ = false;
  bool read_again_ = false;
  redis::Alarm alarm_;
  Subscription announcements_;
};

}  // namespace lockbroker::store
