#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>

#include <utility>

#include "server/base/key.h"
#include "server/base/time.h"

namespace lockbroker::core {

// How this broker's sticky callers have lately used a name. It decides only whether an idle lock
// is worth keeping, so it may be wrong or forgotten.
struct Habit {
  Time idle_since;
  Duration gap = Duration::max();  // how long it was last idle for
  Time contended_at;               // when someone else last had it, or wanted it

  [[nodiscard]] bool is_contended(Time now) const { return now < contended_at + Millis(1000); }
};

// The habits of the names that were used last, in bounded memory.
class Habits {
 public:
  [[nodiscard]] Habit of(const Key& key) const {
    const size_t hash = absl::Hash<Key>()(key);
    for (const auto* habits : {&newer_, &older_}) {
      if (const auto found = habits->find(hash); found != habits->end()) return found->second;
    }
    return {};
  }

  void note(const Key& key, const Habit& habit) {
    if (newer_.size() == kGeneration) older_ = std::exchange(newer_, {});
    newer_[absl::Hash<Key>()(key)] = habit;
  }

 private:
  static constexpr size_t kGeneration = 7000;

  absl::flat_hash_map<size_t, Habit> newer_;
  absl::flat_hash_map<size_t, Habit> older_;
};

}  // namespace lockbroker::core
