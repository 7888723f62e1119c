#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "server/store/gate_context.h"
#include "server/store/master_info.h"

namespace lockbroker::store {

// Whether `witness` is the master that a record's `handover` names, and has become the replica of
// `master` at the very byte at which it stopped. Then the failover lost nothing.
[[nodiscard]] bool proves_handover(std::string_view handover, const MasterInfo& master,
                                   const MasterInfo& witness, Millis most_skew);

// Looks for that proof among a new master's replicas.
class HandoverProof : public std::enable_shared_from_this<HandoverProof> {
 public:
  HandoverProof(GateContext& context, std::string_view handover, std::function<void()> found)
      : context_(context), handover_(handover), found_(std::move(found)) {}

  // Asks the replicas that the master's INFO lists.
  void seek(std::string_view master_info);
  [[nodiscard]] const std::string& handover() const { return handover_; }
  [[nodiscard]] bool is_found() const { return is_found_; }

 private:
  GateContext& context_;
  std::string handover_;
  std::function<void()> found_;
  std::map<std::string, int> asked_;  // how often, by address
  bool is_found_ = false;
};

}  // namespace lockbroker::store
