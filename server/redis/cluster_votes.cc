#include "server/redis/cluster_votes.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "server/redis/majority.h"

namespace lockbroker::redis {
namespace {

// Of a node's role and slots, the highest epoch knows best, and then the node itself.
bool knows_role_better(const ClusterNode& a, const ClusterNode& b) {
  return std::pair(a.epoch, a.myself) > std::pair(b.epoch, b.myself);
}

// Of its address, a peer that is connected to it knows best: its own idea can be out of date.
int trust_in_address(const ClusterNode& node) {
  if (node.address.port == 0) return 0;
  if (node.myself) return 2;
  return node.connected ? 3 : 1;
}

}  // namespace

bool ClusterVotes::record(const std::string& source, ClusterView view, Time sent) {
  Ballot& ballot = ballots_[source];
  ballot.sent = sent;
  if (ballot.view == view) return false;
  ballot.view = std::move(view);
  ballot.named.clear();
  for (const ClusterNode& node : ballot.view) {
    if (node.owns_slots()) ballot.named.insert(node.id);
  }
  merge();
  return true;
}

bool ClusterVotes::withdraw(const std::string& source) {
  if (ballots_.erase(source) == 0) return false;
  if (!ballots_.empty()) merge();
  return true;
}

void ClusterVotes::merge() {
  std::map<std::string, const ClusterNode*> best_address;
  nodes_.clear();
  for (const auto& [source, ballot] : ballots_) {
    for (const ClusterNode& node : ballot.view) {
      const auto [kept, fresh] = nodes_.try_emplace(node.id, node);
      if (!fresh && knows_role_better(node, kept->second)) kept->second = node;
      const ClusterNode*& best = best_address[node.id];
      if (fresh || trust_in_address(node) > trust_in_address(*best)) best = &node;
    }
  }
  for (auto& [id, node] : nodes_) {
    node.address = best_address[id]->address;
    node.ip = best_address[id]->ip;
  }
  settle_claims();
  track_promotions();
}

void ClusterVotes::settle_claims() {
  std::vector<ClusterNode*> claimants;
  for (auto& [id, node] : nodes_) {
    if (node.owns_slots()) claimants.push_back(&node);
  }
  std::ranges::stable_sort(claimants, [](auto* a, auto* b) { return knows_role_better(*a, *b); });

  std::bitset<kSlots> taken;
  voters_ = 0;
  for (ClusterNode* node : claimants) {
    for (const SlotRange claim : std::exchange(node->slots, {})) {
      for (Slot slot = claim.first; slot <= claim.last; ++slot) {
        if (taken[slot]) continue;
        taken[slot] = true;
        if (node->slots.empty() || node->slots.back().last + 1 != slot) {
          node->slots.push_back({slot, slot});
        }
        node->slots.back().last = slot;
      }
    }
    if (node->owns_slots()) ++voters_;
  }
}

void ClusterVotes::track_promotions() {
  std::erase_if(replicas_, [&](const std::string& id) { return !nodes_.contains(id); });
  for (const auto& [id, node] : nodes_) {
    if (!node.master) replicas_.insert(id);
  }
  std::vector<std::string> promoted;
  for (const std::string& id : replicas_) {
    if (named_at(id)) promoted.push_back(id);
  }
  for (const std::string& id : promoted) replicas_.erase(id);
}

std::map<std::string, const ClusterVotes::Ballot*> ClusterVotes::voters_ballots() const {
  std::map<std::string, const Ballot*> latest;
  for (const auto& [source, ballot] : ballots_) {
    const std::string& id = ballot.view.front().id;
    if (!nodes_.at(id).owns_slots()) continue;
    const Ballot*& kept = latest[id];
    if (kept == nullptr || ballot.sent > kept->sent) kept = &ballot;
  }
  return latest;
}

bool ClusterVotes::has_quorum() const { return voters_ballots().size() >= majority_of(voters_); }

std::optional<Time> ClusterVotes::named_at(const std::string& id) const {
  const auto node = nodes_.find(id);
  if (node == nodes_.end() || !node->second.owns_slots()) return std::nullopt;

  std::vector<Time> votes;
  size_t peers = 0;
  for (const auto& [voter, ballot] : voters_ballots()) {
    if (!ballot->named.contains(id)) continue;
    votes.push_back(ballot->sent);
    if (voter != id) ++peers;
  }
  // A promoted replica and the master it replaced each vote for themselves, so with three masters
  // each could have a majority. The replica needs so many peers that the other is left with none.
  const size_t peers_needed = std::min(voters_ - majority_of(voters_) + 1, voters_ - 1);
  if (replicas_.contains(id) && peers < peers_needed) return std::nullopt;
  return agreed_since(std::move(votes), voters_);
}

}  // namespace lockbroker::redis
