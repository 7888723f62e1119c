#include "server/store/redlock.h"

#include <algorithm>

#include "server/base/loop.h"
#include "server/base/random.h"

namespace lockbroker::store {
namespace {

// How long a split vote waits for a node that may be frozen.
constexpr Millis kStraggling{30};

constexpr size_t kMostDebts = 65'536;
constexpr int kDebtLeases = 6;

bool is_reachable(const Readiness& node) { return node.granting || node.opens_in > Millis(0); }

bool lacks_hold(Verb asked, const Result& vote) {
  return vote.outcome == Outcome::kGone ? vote.kept_for == Millis(0)
                                        : vote.outcome == Outcome::kClosed && ends(asked);
}

// The operation without its callback.
Op copy_of(Op& op) {
  auto done = std::exchange(op.done, nullptr);
  Op copy = op;
  op.done = std::move(done);
  return copy;
}

}  // namespace

Redlock::Redlock(Loop& loop, std::vector<std::unique_ptr<Locks>> nodes, const Timing& timing)
    : loop_(loop),
      nodes_(std::move(nodes)),
      timing_(timing),
      debts_(nodes_.size()),
      debt_timer_(loop.executor()),
      timer_(loop.executor()) {}

void Redlock::set_events(const Events& events) {
  for (const auto& node : nodes_) node->set_events(events);
}

void Redlock::submit(Op&& op) {
  if (op.verb == Verb::kAcquire && op.party.mode == Mode::kSemaphore) {
    return loop_.defer([done = std::move(op.done)] {
      done({.outcome = Outcome::kImpossible,
            .now = Clock::now(),
            .detail = "a Redlock has no semaphores, since majorities do not bound the permits"});
    });
  }
  op.waits = op.has_place = false;
  const Verb verb = op.verb;
  if (renews(verb)) ++renewing_[op.party.id];
  if (ends(verb) && !renewing_.empty()) renewing_.erase(op.party.id);
  const auto round = std::make_shared<Round>(Round{std::move(op), Ballot(verb, nodes_.size())});
  for (size_t node = 0; node < nodes_.size(); ++node) {
    Op copy = copy_of(round->op);
    // What the node still owes may be this hold's fence, without which a release can miss it.
    if (ends(verb) && !debts_[node].empty())
      owe(node, copy, Clock::now() + kDebtLeases * timing_.lease);
    copy.done = [this, round, node](const Result& vote) {
      const Verb asked = round->op.verb;
      if (is_fault(vote.outcome) && (ends(asked) || asked == Verb::kSetFence)) {
        owe(node, copy_of(round->op), vote.now + kDebtLeases * timing_.lease);
      }
      count_vote(round, vote);
      if (!renews(asked) && round->op.keep == Millis(0)) return;
      if (vote.outcome == Outcome::kDone) round->having.push_back(node);
      if (lacks_hold(asked, vote)) round->lacking.push_back(node);
      if (++round->answers == nodes_.size()) even_out(*round);
    };
    nodes_[node]->submit(std::move(copy));
  }
}

// Once all have answered a renewal or a keep, makes the minority agree with the majority. Otherwise
// a node that missed the acquire would never get the hold, and one more failure would lose it.
void Redlock::even_out(const Round& round) {
  const Result& verdict = round.verdict;
  Op op = round.op;
  if (renews(op.verb)) {
    const auto found = renewing_.find(op.party.id);
    if (found == renewing_.end()) return;  // released meanwhile
    if (--found->second == 0) renewing_.erase(found);
  }
  if (verdict.outcome == Outcome::kGone && renews(op.verb)) {
    op.verb = Verb::kRelease;
    op.restorable = op.only_checks = op.owned = false;
    for (const size_t node : round.having) send_or_owe(node, op);
    return;
  }
  const Millis left = std::chrono::floor<Millis>(verdict.expires() - Clock::now());
  // An earlier try of the release may have reached only a minority.
  const bool was_kept = verdict.kept_for > Millis(0) && !op.only_checks;
  if (was_kept) op.keep = verdict.kept_for;
  if (!was_kept && verdict.outcome != Outcome::kDone) return;
  if (renews(op.verb) && left <= Millis(0)) return;
  if (verdict.party_and_label && !op.restorable) {
    const Party asked = op.party;
    std::tie(op.party, op.label) = *verdict.party_and_label;
    op.party.repeatable = asked.repeatable;
  } else if (!op.restorable) {
    return;
  }
  op.restorable = op.adopts = true;
  op.fence = verdict.fence;
  op.lease = std::max(left, Millis(0));
  op.done = [](const Result&) {};
  // A hold has its next renewal, but nothing comes after a keep.
  for (const size_t node : round.lacking) {
    renews(op.verb) ? nodes_[node]->submit(Op(op)) : send_or_owe(node, op);
  }
}

void Redlock::send_or_owe(size_t node, Op op) {
  op.done = nullptr;
  op.done = [this, node, owed = op](const Result& result) {
    if (is_fault(result.outcome)) owe(node, owed, result.now + kDebtLeases * timing_.lease);
  };
  nodes_[node]->submit(std::move(op));
}

void Redlock::count_vote(const std::shared_ptr<Round>& round, const Result& vote) {
  if (round->over) return;
  round->ballot.add(vote);
  if (round->ballot.is_decided()) return conclude(*round);
  // Nothing is gained by giving up on a renewal early.
  if (round->timed || renews(round->op.verb) || !round->ballot.has_majority_answered()) {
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
  round.verdict = std::move(verdict);
  round.op.done(round.verdict);
}

void Redlock::conclude_acquire(Round& round, Result verdict) {
  if (verdict.outcome != Outcome::kDone) {
    if (round.ballot.may_have_taken()) undo(round.op);
    // After a split vote nobody may hold the lock, so no release will wake the waiters.
    verdict.undecided = verdict.outcome == Outcome::kBusy && round.ballot.is_split();
    if (verdict.undecided) verdict.retry_in = Millis(random_between(1, 12));
    return round.op.done(verdict);
  }
  if (verdict.old_fence && round.ballot.agreed_fence() == verdict.fence)
    return round.op.done(verdict);

  // Every later majority then has a node whose counter is at least this fence.
  Op set_fence = copy_of(round.op);
  set_fence.verb = Verb::kSetFence;
  set_fence.fence = verdict.fence;
  set_fence.done = [this, acquire = std::move(round.op), verdict](const Result& result) mutable {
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
  submit({.verb = Verb::kUndo,
          .silent = true,
          .generation = acquire.generation,
          .attempt = acquire.attempt,
          .serial = acquire.serial,
          .party = acquire.party,
          .key = acquire.key,
          .done = [](const Result&) {}});
}

// When there are too many, the oldest stay: those are the holds that the node had before it failed.
void Redlock::owe(size_t node, Op op, Time until) {
  if (debts_[node].size() >= kMostDebts) return;
  // The node may have missed the hold as well as its keep.
  op.adopts = op.restorable = op.restorable && op.keep > Millis(0) && !op.only_checks;
  debts_[node].push_back({std::move(op), until});
  if (!std::exchange(awaiting_debtors_, true)) await_debtors();
}

void Redlock::await_debtors() {
  debt_timer_.expires_after(timing_.retry_period());
  debt_timer_.async_wait([this](asio::error_code cancelled) {
    if (cancelled) return;
    const Time now = Clock::now();
    for (size_t node = 0; node < nodes_.size(); ++node) {
      std::deque<Debt>& debts = debts_[node];
      while (!debts.empty() && debts.front().until < now) debts.pop_front();
      if (!is_reachable(nodes_[node]->readiness(now))) continue;
      for (Debt& debt : std::exchange(debts, {})) {
        Op op = debt.op;
        op.done = [this, node, debt = std::move(debt)](const Result& result) {
          if (is_fault(result.outcome)) owe(node, debt.op, debt.until);
        };
        nodes_[node]->submit(std::move(op));
      }
    }
    awaiting_debtors_ = !std::ranges::all_of(debts_, &std::deque<Debt>::empty);
    if (awaiting_debtors_) await_debtors();
  });
}

Subscription Redlock::listen(Topic topic, std::string_view key, std::function<void(Time)> heard) {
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
    return is_reachable(one) ? one.opens_in : Millis::max();
  });
  return all[all.size() / 2];
}

}  // namespace lockbroker::store
