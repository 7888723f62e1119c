#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/config/settings.h"
#include "server/redis/slot.h"

namespace lockbroker::redis {

struct SlotRange {
  Slot first = 0;
  Slot last = 0;

  bool operator==(const SlotRange&) const = default;
};

// A line of CLUSTER NODES.
struct ClusterNode {
  std::string id;
  config::Address address;  // by host name if it announces one; port 0 if it has no address
  std::string ip;
  bool myself = false;
  bool master = false;
  bool connected = false;
  uint64_t epoch = 0;
  std::vector<SlotRange> slots;

  [[nodiscard]] bool owns_slots() const { return master && !slots.empty(); }
  bool operator==(const ClusterNode&) const = default;
};

// The cluster as one node sees it. That node comes first.
using ClusterView = std::vector<ClusterNode>;

// Nothing if the text is malformed. `host` stands in for a node that does not know its own IP.
[[nodiscard]] std::optional<ClusterView> parse_cluster_nodes(std::string_view text,
                                                             std::string_view host);

struct Redirect {
  bool moved = false;  // or else ASK
  Slot slot = 0;
  config::Address target;  // the host is empty if the server would not say
};

[[nodiscard]] std::optional<Redirect> parse_redirect(std::string_view error);

}  // namespace lockbroker::redis
