#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "server/redis/alarm.h"
#include "server/store/op.h"

namespace lockbroker::store {

// Takes kInspect and kEvict through their pages, so that to their callers each is one operation.
// The inspections of a lock that arrive while one is under way share the next.
class Pager {
 public:
  Pager(Loop& loop, std::function<void(Op&&)> send);

  void submit(Op&& op);

 private:
  using Callers = std::vector<std::function<void(const Result&)>>;
  using Subject = std::pair<std::string, uint16_t>;  // the key, and Op::most_waiters
  struct Job {
    Op op;  // for the next page
    Callers callers;
    std::shared_ptr<LockView> view;  // the pages so far
    absl::flat_hash_set<Id> seen;
    size_t bytes = 0;
    Time sent = Time::max();
  };

  [[nodiscard]] static Subject subject_of(const Op& op);
  void ask(const std::shared_ptr<Job>& job);
  void on_page(const std::shared_ptr<Job>& job, const Result& page);
  static void merge(Job& job, const LockView& page);
  void finish(Job& job, const Result& result);
  void ask_paused();

  std::function<void(Op&&)> send_;
  // For each inspection under way, the one that follows it, or null.
  absl::flat_hash_map<Subject, std::shared_ptr<Job>> following_;
  std::multimap<Time, std::shared_ptr<Job>> paused_;
  redis::Alarm alarm_;
};

}  // namespace lockbroker::store
