#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/base/timing.h"
#include "server/redis/topology.h"
#include "server/store/layout.h"
#include "server/store/locks.h"

namespace lockbroker::store {

// One Redis (a server, a Sentinel group or a Cluster), shared by all that is stored in it.
class Deployment {
 public:
  // The message is empty when one may have been missed.
  using Heard = std::function<void(std::string_view message)>;

  Deployment(Loop& loop, const config::Redis& settings, std::string_view broker_id,
             const Timing& timing);

  [[nodiscard]] redis::Topology& topology() const { return *topology_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] const Timing& timing() const { return timing_; }
  [[nodiscard]] bool is_cluster() const { return cluster_; }
  // Outside Cluster, all keys count as being in slot 0.
  [[nodiscard]] redis::Slot slots() const { return cluster_ ? redis::kSlots : 1; }
  [[nodiscard]] redis::Slot slot_of(std::string_view key) const {
    return cluster_ ? redis::slot_of(key) : 0;
  }
  [[nodiscard]] std::string_view tag_of(std::string_view key) const { return tag_of(slot_of(key)); }
  [[nodiscard]] std::string_view tag_of(redis::Slot slot) const {
    return cluster_ ? redis::tag_of(slot) : "";
  }
  // Why a slot has no master.
  [[nodiscard]] std::string no_master() const;

  // The subscription must not outlive the deployment.
  [[nodiscard]] Subscription listen(const std::string& channel, bool sharded, Heard heard);
  void on_change(std::function<void()> changed) { changed_.push_back(std::move(changed)); }

 private:
  struct Listener;
  void dispatch(std::string_view channel, std::string_view message);

  Layout layout_;
  Timing timing_;
  std::vector<std::function<void()>> changed_;
  absl::flat_hash_map<std::string, absl::flat_hash_set<Listener*>> listeners_;
  std::unique_ptr<redis::Topology> topology_;
  bool cluster_;
};

}  // namespace lockbroker::store
