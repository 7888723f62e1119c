#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/hash/hash.h>

#include "server/core/hold.h"

namespace lockbroker::core {

// Which re-entry keys hold which names on this broker's streams. Only Redis can grant a re-entry,
// so such an acquire is never lent to. It goes by hashes: a false match costs only a trip.
class Reentries {
 public:
  // Lists a hold for as long as it lives.
  class Listed {
   public:
    Listed(Reentries& list, const Hold& hold, store::Serial holder) : list_(list) {
      if (store::is_blank(hold.party.reentry)) return;
      for (const Member& member : hold.members) {
        hashes_.push_back(hash_of(member.key, hold.party.reentry));
        ++list_.groups_.try_emplace(hashes_.back(), Group{holder}).first->second.holds;
      }
    }
    Listed(const Listed&) = delete;
    Listed& operator=(const Listed&) = delete;
    ~Listed() {
      for (const size_t hash : hashes_) {
        const auto group = list_.groups_.find(hash);
        if (--group->second.holds == 0) list_.groups_.erase(group);
      }
    }

   private:
    Reentries& list_;
    absl::InlinedVector<size_t, 1> hashes_;
  };

  // The first holder of the name under this key, which alone can be a loan; 0 if it has no hold.
  [[nodiscard]] store::Serial first_holder(const Key& key, const store::Id& reentry) const {
    if (groups_.empty() || store::is_blank(reentry)) return 0;
    const auto group = groups_.find(hash_of(key, reentry));
    return group == groups_.end() ? 0 : group->second.first;
  }

 private:
  struct Group {
    store::Serial first;
    size_t holds = 0;
  };

  static size_t hash_of(const Key& key, const store::Id& reentry) {
    return absl::HashOf(key, reentry);
  }

  absl::flat_hash_map<size_t, Group> groups_;
};

}  // namespace lockbroker::core
