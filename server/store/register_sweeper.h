#pragma once

#include <absl/container/btree_set.h>

#include "server/redis/alarm.h"
#include "server/store/gates.h"

namespace lockbroker::store {

// Registers have no TTL, so this drops from them the locks that ran out unreleased.
class RegisterSweeper {
 public:
  explicit RegisterSweeper(Gates& gates);

  // The slot has a register, which is swept until it is gone.
  void note_use(redis::Slot slot) { in_use_.insert(slot); }

 private:
  void sweep_some();
  void sweep(redis::Slot slot);

  Gates& gates_;
  absl::btree_set<redis::Slot> in_use_;
  redis::Slot next_ = 0;
  size_t under_way_ = 0;
  bool refusal_logged_ = false;
  redis::Alarm alarm_;
};

}  // namespace lockbroker::store
