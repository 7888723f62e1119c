#pragma once

#include <optional>
#include <vector>

#include "server/store/op.h"

namespace lockbroker::store {

// The answers of the Redlock nodes to one operation, and what they add up to.
class Ballot {
 public:
  Ballot(Verb verb, size_t nodes) : verb_(verb), nodes_(nodes) { votes_.reserve(nodes); }

  void add(const Result& vote) { votes_.push_back(vote); }

  // Whether the nodes still to answer cannot change the verdict.
  [[nodiscard]] bool is_decided() const;
  // Whether a verdict without them would be a fair one.
  [[nodiscard]] bool has_majority_answered() const { return answered() >= majority(); }
  // It is kDone only if a majority said so. Needs at least one vote.
  [[nodiscard]] Result verdict() const;

  // Whether no majority found the lock busy.
  [[nodiscard]] bool is_split() const { return busy() < majority(); }
  // The fence that a majority has, or 0.
  [[nodiscard]] Fence agreed_fence() const;
  // Whether a failed acquire may have left something on a node.
  [[nodiscard]] bool may_have_taken() const;

 private:
  [[nodiscard]] size_t majority() const { return nodes_ / 2 + 1; }
  [[nodiscard]] size_t count(Outcome outcome) const;
  [[nodiscard]] size_t busy() const { return count(Outcome::kBusy) + count(Outcome::kForeign); }
  // These two are the kinds of kGone.
  [[nodiscard]] size_t kept() const;
  [[nodiscard]] size_t missing() const { return count(Outcome::kGone) - kept(); }
  [[nodiscard]] size_t answered() const;
  [[nodiscard]] size_t old_fences() const;
  [[nodiscard]] Result success() const;
  [[nodiscard]] Result refusal() const;
  [[nodiscard]] Result listing() const;

  Verb verb_;
  size_t nodes_;
  std::vector<Result> votes_;
};

}  // namespace lockbroker::store
