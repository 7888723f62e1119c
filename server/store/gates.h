#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <vector>

#include "server/store/gate.h"

namespace lockbroker::store {

// The gate of each master of a deployment, and the quiet periods that slots carry between them.
class Gates {
 public:
  explicit Gates(GateContext context);

  // Null unless the node is a master.
  [[nodiscard]] std::shared_ptr<Gate> find(const redis::Node* node) const;
  [[nodiscard]] const std::vector<std::shared_ptr<Gate>>& all() const { return gates_; }
  [[nodiscard]] GateContext& context() { return context_; }

  // True until every master of the first map has been asked, or has failed to answer.
  [[nodiscard]] bool is_starting() const { return starting_; }
  [[nodiscard]] QuietPeriod quiet(const Gate& gate, redis::Slot slot) const;
  [[nodiscard]] bool is_closed(std::string_view key, Time now) const;
  // Whether the slot came, less than a lease ago, from a master not yet seen to have kept its data.
  [[nodiscard]] bool came_unchecked(redis::Slot slot, Time now) const;

  // A grant or renewal sent to this master now counts only until then.
  [[nodiscard]] Time trusted_until(const Gate& gate) const;
  // Why an acquire cannot be sent to this master, quiet periods aside; kDone if it can.
  [[nodiscard]] Result obstacle(const Gate& gate, Time now) const;
  [[nodiscard]] Readiness readiness(Time now) const;

 private:
  struct Move {
    Time at;
    std::shared_ptr<Gate> from;
  };

  void follow_topology();
  void note_moves(Time now);
  void note_check();

  GateContext context_;
  std::vector<std::shared_ptr<Gate>> gates_;
  std::vector<std::shared_ptr<Gate>> owners_;  // of each slot, in Cluster
  absl::flat_hash_map<redis::Slot, Move> moves_;
  bool starting_ = true;
  // Any slot may have moved before the broker started.
  QuietPeriod at_start_;
};

}  // namespace lockbroker::store
