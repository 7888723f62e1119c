#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <deque>
#include <functional>

#include "server/redis/alarm.h"
#include "server/store/hold_index.h"
#include "server/store/recent_ends.h"

namespace lockbroker::store {

// The holds that a quiet period cannot outwait: fixed leases and keeps that last longer than the
// broker's lease. Each broker mirrors those of the whole fleet. After a loss of data it restores
// them, and ends again those that had lately ended.
class LongHolds {
 public:
  LongHolds(Gates& gates, std::function<void(Op&&)> send);

  // Call it for each operation, before that is sent. It may change it.
  void watch(Op& op) {
    if (ends(op.verb) || op.verb == Verb::kEvict
            ? !op.owned || std::max(op.lease, op.keep) > threshold_
            : !op.party.watched && (op.lease > threshold_ || op.only_checks)) {
      follow(op);
    }
  }
  void on_loss(Time now);
  // A quiet period has begun, or has been made longer.
  void on_closed(Time now);
  void on_slots_moved();

 private:
  struct Mirrored {
    LongHold hold;
    Time mirrored_at;
    bool to_restore = false;
    bool restoring = false;  // the quiet period must wait for this broker to put it back
    bool unlisted = false;   // the index lacks it, so it is to be checked and put there again
    bool to_check = false;   // unless another broker is doing so
  };
  // A long hold that has lately ended, to be ended again if Redis forgets that.
  struct Ending {
    Key key;
    Id party;
    End end;
    bool kept = false;
    Time keep_until;
    Time until;
  };
  struct Endings {
    size_t most;
    std::deque<Ending> latest;
  };
  // A restore or a repeated end, made when it is sent. It gives nothing once there is no need.
  using Repair = std::function<std::optional<Op>(Time)>;

  void follow(Op& op);
  void on_result(const Op& op, const Result& result);
  void on_release(const Op& op, const Result& result);
  [[nodiscard]] Time latest_expiry_of_missing(const Id& id, const Op& op,
                                              const Result& result) const;
  void on_eviction(const Op& op, const Result& result);
  void note_held(const Op& op, const Result& result, Millis left, bool kept);
  void note_ended(const Id& id, End end, bool was_long, Time now);
  void note_missing(const Id& id, Fence fence, Time now);
  // Returns false if the hold has ended, or there is no room for it.
  bool mirror(const Id& id, const LongHold& hold, Time now);

  void on_heard_end(const Id& id, End end);
  [[nodiscard]] bool has_ended(const Id& id, const Party& party, Fence fence) const;
  void remember(Endings& endings, Ending ending, Time now) const;
  void repeat(const Endings& endings, Time now);
  [[nodiscard]] std::optional<Op> repeating_op(const Ending& ending, Time now) const;

  void check_all();
  [[nodiscard]] bool needs_turn(Time now);
  void on_turn(bool ours);
  void restore_out_of_turn(const Id& id, Mirrored& entry);
  [[nodiscard]] std::optional<Op> restoring_op(const Id& id, Time now) const;
  // Whether the quiet period must wait for this broker to restore it.
  [[nodiscard]] bool is_awaited(const Mirrored& entry, Time now) const;
  [[nodiscard]] bool is_restoring(const redis::Node& master) const;
  void watch_moved_slots();
  void send_repairs();
  void tidy();

  Gates& gates_;
  std::function<void(Op&&)> send_;
  Millis threshold_;
  absl::flat_hash_map<Id, Mirrored> mirror_;
  bool any_flagged_ = false;
  RecentEnds& ends_;
  Endings own_endings_{16'384};
  Endings unsure_endings_{4096};   // by tokens that found nothing, most of which are merely stale
  Endings heard_endings_{16'384};  // every broker has these, so they are repeated in turns
  Time repeat_heard_until_ = Time::min();
  // For the holds that the index lists, the quiet period waits only for the turns that begin soon
  // after a loss. Later ones repeat the work, and a large fleet would always have one under way.
  bool awaits_first_turn_ = false;
  Time early_until_ = Time::min();
  Time check_at_ = Time::max();
  std::deque<Repair> repairs_;
  size_t repairing_ = 0;
  absl::flat_hash_set<redis::Slot> slots_being_restored_;  // of those that have moved
  redis::Alarm retry_alarm_;
  redis::Alarm tidy_alarm_;
  redis::Alarm moves_alarm_;
  HoldIndex index_;
};

}  // namespace lockbroker::store
