#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <vector>

#include "server/store/gate.h"

namespace lockbroker::store {

// The Cluster slots that have lately changed masters, and whether their locks came with them.
//
// A slot can be forced over without its keys. Its fence counter tells: that is there if they came.
class SlotMoves {
 public:
  explicit SlotMoves(GateContext& context) : context_(context) {}

  // Takes the gate of each slot's master; null where there is none.
  void follow(const std::vector<std::shared_ptr<Gate>>& owners, Time now);
  // For a broker that has just started: any slot of this master may have come to it at `at`.
  void assume_moved(const Gate& gate, Time at);

  // The last master that the slot was known to have, or null.
  [[nodiscard]] const std::shared_ptr<Gate>& owner(redis::Slot slot) const { return owners_[slot]; }
  // Whether the operation must wait to learn what the slot has brought. That is then under way.
  [[nodiscard]] bool holds_back(Verb verb, redis::Slot slot, Time now);
  // Adds what the slot has brought along; `gates` are those of all masters.
  void extend(QuietPeriod& quiet, redis::Slot slot,
              const std::vector<std::shared_ptr<Gate>>& gates) const;

 private:
  enum class Keys : uint8_t { kUnknown, kBeingCounted, kAccountedFor };
  struct Move {
    Time at;
    std::shared_ptr<Gate> from;  // null if unknown
    Keys keys = Keys::kUnknown;
    bool asked = false;
    QuietPeriod quiet;
  };

  void look_for_keys(const std::shared_ptr<Gate>& gate, const std::vector<redis::Slot>& slots);
  // Returns whether the slot has been closed.
  bool judge(Gate& gate, const Belief& belief, redis::Slot slot, Fence counter, bool registered);

  GateContext& context_;
  std::vector<std::shared_ptr<Gate>> owners_{context_.deployment.slots()};
  absl::flat_hash_map<redis::Slot, Move> moves_;
};

}  // namespace lockbroker::store
