#pragma once

#include <memory>
#include <vector>

#include "server/store/gate.h"
#include "server/store/slot_moves.h"

namespace lockbroker::store {

// The gate of each master of a deployment, and the quiet periods that slots carry between them.
class Gates {
 public:
  explicit Gates(GateContext context);

  // Null unless the node is a master.
  [[nodiscard]] std::shared_ptr<Gate> find(const redis::Node* node) const;
  [[nodiscard]] std::shared_ptr<Gate> of_slot(redis::Slot slot) const {
    return find(context_.deployment.topology().master_of(slot));
  }
  [[nodiscard]] GateContext& context() { return context_; }

  // True until every master of the first map has been asked, or has failed to answer.
  [[nodiscard]] bool is_starting() const { return starting_; }
  [[nodiscard]] QuietPeriod quiet(const Gate& gate, redis::Slot slot) const;
  // The one that the slot has because it has lately changed masters.
  [[nodiscard]] QuietPeriod quiet_from_move(redis::Slot slot) const;
  [[nodiscard]] bool is_closed(std::string_view key, Time now) const;
  // Whether the operation must wait because its slot has only just come to this master.
  [[nodiscard]] bool holds_back(Verb verb, const Gate& gate, redis::Slot slot, Time now);
  [[nodiscard]] Readiness readiness(Time now) const;

 private:
  void follow_topology();
  void end_start();

  GateContext context_;
  std::vector<std::shared_ptr<Gate>> gates_;
  SlotMoves moves_{context_};
  bool starting_ = true;
  // Any slot may have moved before the broker started.
  QuietPeriod at_start_;
};

}  // namespace lockbroker::store
