#pragma once

#include <absl/container/flat_hash_map.h>

#include <asio/steady_timer.hpp>
#include <deque>
#include <memory>
#include <vector>

#include "server/base/timing.h"
#include "server/store/ballot.h"
#include "server/store/locks.h"

namespace lockbroker {
class Loop;
}

namespace lockbroker::store {

// Locks on a majority of independent masters. An acquire that fails is undone, and never queues.
class Redlock final : public Locks {
 public:
  Redlock(Loop& loop, std::vector<std::unique_ptr<Locks>> nodes, const Timing& timing);

  void set_events(const Events& events) override;
  void submit(Op&& op) override;
  Subscription listen(Topic topic, std::string_view key, std::function<void(Time)> heard) override;
  void scan(std::string_view prefix, ScanCursor cursor,
            std::function<void(ScanPage, Time)> done) override;
  [[nodiscard]] bool is_closed(std::string_view key, Time now) const override;
  [[nodiscard]] Readiness readiness(Time now) const override;

 private:
  struct Round {
    Op op;
    Ballot ballot;
    bool over = false;
    bool timed = false;
    size_t answers = 0;
    Result verdict;
    std::vector<size_t> lacking;  // the nodes that do not have the hold
    std::vector<size_t> having;
  };

  // A release, an undo or a fence that a node has missed. Leftovers on two minorities would wedge
  // a free lock.
  struct Debt {
    Op op;
    Time until;
  };

  void count_vote(const std::shared_ptr<Round>& round, const Result& vote);
  void even_out(const Round& round);
  void send_or_owe(size_t node, Op op);
  void await_stragglers();
  void conclude(Round& round);
  void conclude_acquire(Round& round, Result verdict);
  void undo(const Op& acquire);
  void owe(size_t node, Op op, Time until);
  void await_debtors();

  Loop& loop_;
  std::vector<std::unique_ptr<Locks>> nodes_;
  Timing timing_;
  // How many renewals of each hold are under way, until it is released.
  absl::flat_hash_map<Id, int> renewing_;
  std::vector<std::deque<Debt>> debts_;  // of each node
  asio::steady_timer debt_timer_;
  bool awaiting_debtors_ = false;
  asio::steady_timer timer_;
  std::deque<std::pair<Time, std::weak_ptr<Round>>> undecided_;
};

}  // namespace lockbroker::store
