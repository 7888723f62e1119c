#include "server/store/ballot.h"

#include <algorithm>

namespace lockbroker::store {
namespace {

bool is_done(const Result& vote) { return vote.outcome == Outcome::kDone; }
bool is_kept(const Result& vote) { return vote.kept_for > Millis(0); }
bool is_missing(const Result& vote) { return vote.outcome == Outcome::kGone && !is_kept(vote); }

}  // namespace

size_t Ballot::count(Outcome outcome) const {
  return std::ranges::count(votes_, outcome, &Result::outcome);
}

size_t Ballot::kept() const { return std::ranges::count_if(votes_, is_kept); }

size_t Ballot::answered() const {
  return votes_.size() - count(Outcome::kInterrupted) - count(Outcome::kUnavailable);
}

size_t Ballot::old_fences() const {
  return std::ranges::count_if(votes_, [](auto& vote) { return is_done(vote) && vote.old_fence; });
}

Fence Ballot::agreed_fence() const {
  for (const Result& vote : votes_) {
    const auto same = [&](const Result& other) {
      return is_done(other) && other.fence == vote.fence;
    };
    if (static_cast<size_t>(std::ranges::count_if(votes_, same)) >= majority()) return vote.fence;
  }
  return 0;
}

bool Ballot::may_have_taken() const {
  return votes_.size() < nodes_ ||
         std::ranges::any_of(votes_, [](auto& vote) { return is_done(vote) || vote.may_have_run; });
}

bool Ballot::is_decided() const {
  const size_t done = count(Outcome::kDone);
  if (votes_.size() == nodes_) return true;
  if (lists(verb_)) return false;
  if (verb_ == Verb::kSetFence) return agreed_fence() != 0;
  if (verb_ != Verb::kAcquire) return std::max({done, kept(), missing()}) >= majority();
  // A node that is behind gives a re-entry its own fence, not the one that the others agreed on.
  if (old_fences() >= majority()) return agreed_fence() != 0;
  return done - old_fences() >= majority() || !is_split();
}

Result Ballot::verdict() const {
  const size_t done = count(Outcome::kDone);
  Result result = done < majority() ? refusal() : lists(verb_) ? listing() : success();
  result.now = votes_.back().now;
  return result;
}

Result Ballot::success() const {
  // An old fence on a minority may be a leftover, and lower than later grants'.
  const bool old_fence = old_fences() >= majority();
  Result result = *std::ranges::find_if(votes_, is_done);
  result.old_fence = old_fence;
  result.fence = 0;
  size_t old_votes = 0;
  for (const Result& vote : votes_) {
    if (!is_done(vote)) continue;
    if (vote.expires() < result.expires()) {
      result.sent = vote.sent;
      result.lease = vote.lease;
    }
    // A hold that is being granted beside its re-entry goes by the first majority too.
    const bool counts = !old_fence || (vote.old_fence && ++old_votes <= majority());
    if (counts) result.fence = std::max(result.fence, vote.fence);
    if (vote.party_and_label) result.party_and_label = vote.party_and_label;
  }
  if (verb_ == Verb::kSetFence || (old_fence && agreed_fence() != 0)) result.fence = agreed_fence();
  return result;
}

Result Ballot::refusal() const {
  const auto first = [&](Outcome outcome) {
    return *std::ranges::find(votes_, outcome, &Result::outcome);
  };
  const size_t spare = nodes_ - majority();
  if (count(Outcome::kMoved) > spare) return first(Outcome::kMoved);
  if (missing() > spare) return *std::ranges::find_if(votes_, is_missing);
  for (const Outcome outcome : {Outcome::kImpossible, Outcome::kFull}) {
    if (count(outcome) > spare) return first(outcome);
  }
  // A node is closed to a release if it has yet to get the hold back, so it has no word on it.
  if (ends(verb_) &&
      count(Outcome::kDone) + count(Outcome::kGone) + count(Outcome::kClosed) >= majority()) {
    if (count(Outcome::kDone) > 0 && kept() <= spare) return first(Outcome::kDone);
    if (kept() > 0) return *std::ranges::find_if(votes_, is_kept);
  }
  if (busy() > 0 && busy() + count(Outcome::kDone) >= majority())
    return {.outcome = Outcome::kBusy};

  Result result{.outcome = Outcome::kInterrupted, .detail = "the Redlock nodes disagree"};
  for (const Outcome outcome : {Outcome::kClosed, Outcome::kInterrupted, Outcome::kUnavailable,
                                Outcome::kFull, Outcome::kImpossible}) {
    if (count(outcome) == 0) continue;
    result = first(outcome);
    // One node's lasting refusal is not the majority's.
    if (is_worse(outcome, Outcome::kUnavailable)) result.outcome = Outcome::kUnavailable;
    break;
  }
  result.may_have_run = true;
  return result;
}

// An eviction reports the most that any node had; Inspect shows the middle node's view.
Result Ballot::listing() const {
  std::vector<const Result*> views;
  for (const Result& vote : votes_) {
    if (is_done(vote)) views.push_back(&vote);
  }
  std::ranges::sort(views, {}, [](const Result* vote) {
    return std::pair(vote->view->holder_count, !vote->view->foreign.empty());
  });
  return verb_ == Verb::kEvict ? *views.back() : *views[views.size() / 2];
}

}  // namespace lockbroker::store
