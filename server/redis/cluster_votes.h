#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/base/time.h"
#include "server/redis/cluster_nodes.h"

namespace lockbroker::redis {

// Merges the views of a Cluster's nodes, and counts which masters a majority of masters names.
class ClusterVotes {
 public:
  // The node reached at `source` gave this view to a poll sent at `sent`. These two return
  // whether nodes() may have changed.
  bool record(const std::string& source, ClusterView view, Time sent);
  bool withdraw(const std::string& source);

  // All nodes by id, each with the slots for which its claim has the highest epoch: so a deposed
  // master has none, whatever it says. Those with slots are the voters. When no view is left,
  // the last result stays.
  [[nodiscard]] const std::map<std::string, ClusterNode>& nodes() const { return nodes_; }
  [[nodiscard]] size_t voters() const { return voters_; }
  // Whether a majority of the voters has a view on record.
  [[nodiscard]] bool has_quorum() const;
  // Since when a majority has been asked, and sees this node as a master with slots.
  [[nodiscard]] std::optional<Time> named_at(const std::string& id) const;

 private:
  struct Ballot {
    ClusterView view;
    Time sent;
    std::set<std::string> named;
  };

  void merge();
  void settle_claims();
  void track_promotions();
  // The latest of each voter, by its id.
  [[nodiscard]] std::map<std::string, const Ballot*> voters_ballots() const;

  std::map<std::string, Ballot> ballots_;  // by source
  std::map<std::string, ClusterNode> nodes_;
  size_t voters_ = 0;
  std::set<std::string> replicas_;  // seen as one, and not named since
};

}  // namespace lockbroker::redis
