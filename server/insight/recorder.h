#pragma once

#include <array>
#include <deque>

#include "server/insight/records.h"
#include "server/insight/tally.h"

namespace lockbroker::insight {

struct Busiest {
  struct Name {
    std::string key;
    int64_t grants = 0;
    Millis waited{0};
  };
  std::vector<Name> by_grants;
  std::vector<Name> by_waiting;
  Millis window{0};
};

// What this broker remembers of its callers for the operator. Its memory is bounded, and it has no
// sockets and no clock.
class Recorder {
 public:
  // Losses are kept apart, here and in Redis, so that a flood of slow holds pushes none out.
  enum Shelf : uint8_t { kSlow, kLosses, kShelves };
  struct Unwritten {
    std::string record;  // a PastHold
    Time ended;
    int64_t mark;  // tells it from another that is otherwise the same
  };

  void count_grant(std::string_view key) { grants_.add(key, 1); }
  void count_wait(std::string_view key, Duration waited) {
    waits_.add(key, waited / std::chrono::microseconds(1));
  }
  // Call it about once a second.
  void tick(Time now);
  [[nodiscard]] Busiest busiest(Time now) const;

  // False while too many await their writing; the history then misses holds.
  [[nodiscard]] bool has_room(Ending ending) const;
  void remember(const PastHold& hold, Time ended);
  // Oldest first. Whoever writes them removes them.
  std::array<std::deque<Unwritten>, kShelves> unwritten;

  // For the serial of each waiter that is in a cycle: that, in words.
  absl::flat_hash_map<uint64_t, std::string> deadlocks;

 private:
  Tally grants_;
  Tally waits_;  // in µs
  int64_t last_mark_ = 0;
  Time counted_since_ = Time::max();
  Time aged_ = Time::max();
};

}  // namespace lockbroker::insight
