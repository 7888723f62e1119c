#include "server/store/redlock.h"

#include <algorithm>

#include "server/base/loop.h"
#include "server/base/random.h"

namespace lockbroker::store {
namespace {

// How long a split vote waits for a node that may be frozen.
constexpr Millis kStraggling{30};

// The operation without its callback.
Op copy_of(Op& op) {
  auto done = std::exchange(op.done, nullptr);
  Op copy = op;
  op.done = std::move(done);
  return copy;
}

}  // namespace

Redlock::Redlock(Loop& loop, std::vector<std::unique_ptr<Locks>> nodes)
    : nodes_(std::move(nodes)), timer_(loop.executor()) {}

void Redlock::set_events(const Events& events) {
  for (const auto& node : nodes_) node->set_events(events);
}

void Redlock::submit(Op op) {
  op.waits = false;
  const Verb verb = op.verb;
  const auto round = std::make_shared<Round>(Round{std::move(op), Ballot(verb, nodes_.size())});
  for (const auto& node : nodes_) {
    Op copy = copy_of(round->op);
    copy.done = [this, round](const Result& vote) { count_vote(round, vote); };
    node->submit(std::move(copy));
  }
}

void Redlock::count_vote(const std::shared_ptr<Round>& round, const Result& vote) {
  if (round->over) return;
  round->ballot.add(vote);
  if (round->ballot.is_decided()) return conclude(*round);
  // Nothing is gained by giving up on a renewal early.
  if (round->timed || round->op.verb == Verb::kRenew || !round->ballot.has_majority_answered()) {
    return;
  }
  round->timed = true;
  undecided_.emplace_back(vote.now + kStraggling, round);
  if (undecided_.size() == 1) await_stragglers();
}

void Redlock::await_stragglers() {
  timer_.expires_at(undecided_.front().first);
  timer_.async_wait([this](asio::error_code cancelled) {
    if (cancelled) return;
    for (const Time now = Clock::now(); !undecided_.empty() && undecided_.front().first <= now;) {
      const auto round = undecided_.front().second.lock();
      undecided_.pop_front();
      if (round && !round->over) conclude(*round);
    }
    if (!undecided_.empty()) await_stragglers();
  });
}

void Redlock::conclude(Round& round) {
  round.over = true;
  Result verdict = round.ballot.verdict();
  verdict.now = Clock::now();
  if (round.op.verb == Verb::kAcquire) return conclude_acquire(round, std::move(verdict));
  round.op.done(verdict);
}

void Redlock::conclude_acquire(Round& round, Result verdict) {
  if (verdict.outcome != Outcome::kDone) {
    if (round.ballot.may_have_taken()) undo(round.op);
    if (verdict.outcome == Outcome::kBusy) {
      // After a split vote nobody may hold the lock, so no release will wake the waiters.
      if (round.ballot.is_split()) verdict.left = Millis(random_between(1, 12));
      verdict.outcome = Outcome::kForeign;
    }
    return round.op.done(verdict);
  }
  if (verdict.old_fence && round.ballot.agreed_fence() == verdict.fence)
    return round.op.done(verdict);

  // Every later majority then has a node whose counter is at least this fence.
  Op set_fence = copy_of(round.op);
  set_fence.verb = Verb::kSetFence;
  set_fence.fence = verdict.fence;
  set_fence.done = [this, acquire = std::move(round.op), verdict](Result result) mutable {
    // Another call with the same request_id may have set it first.
    verdict.fence = result.fence;
    if (result.outcome != Outcome::kDone || result.fence == 0) {
      undo(acquire);
      verdict = {.outcome = Outcome::kInterrupted,
                 .may_have_run = true,
                 .detail = "no majority of the Redlock nodes took the fence"};
    }
    verdict.now = result.now;
    acquire.done(verdict);
  };
  submit(std::move(set_fence));
}

void Redlock::undo(const Op& acquire) {
  for (const auto& node : nodes_) {
    node->submit({.verb = Verb::kUndo,
                  .yields = true,
                  .attempt = acquire.attempt,
                  .serial = acquire.serial,
                  .party = acquire.party,
                  .key = acquire.key,
                  .done = [](const Result&) {}});
  }
}

Subscription Redlock::listen(Topic topic, const std::string& key, std::function<void(Time)> heard) {
  auto all = std::make_shared<std::vector<Subscription>>();
  for (const auto& node : nodes_) all->push_back(node->listen(topic, key, heard));
  return all;
}

// Every lock is on a majority, so a minority may be skipped.
void Redlock::scan(std::string_view prefix, ScanCursor cursor,
                   std::function<void(ScanPage, Time)> done) {
  nodes_[cursor.master]->scan(
      prefix, {.position = cursor.position},
      [cursor, count = nodes_.size(), done = std::move(done)](ScanPage page, Time now) mutable {
        const bool failed = !page.failure.empty();
        if (failed && ++cursor.skipped <= (count - 1) / 2) page.failure.clear();
        cursor.position = failed ? "0" : page.next.position;
        if (failed || page.last) ++cursor.master;
        page.next = cursor;
        page.last = cursor.master == count;
        done(std::move(page), now);
      });
}

bool Redlock::is_closed(std::string_view key, Time now) const {
  return std::ranges::any_of(nodes_, [&](auto& node) { return node->is_closed(key, now); });
}

// That of the node which completes the majority, counting from the readiest.
Readiness Redlock::readiness(Time now) const {
  std::vector<Readiness> all;
  all.reserve(nodes_.size());
  for (const auto& node : nodes_) all.push_back(node->readiness(now));
  std::ranges::sort(all, {}, [](const Readiness& one) {
    return one.granting || one.opens_in > Millis(0) ? one.opens_in : Millis::max();
  });
  return all[all.size() / 2];
}

}  // namespace lockbroker::store
