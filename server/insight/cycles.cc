#include "server/insight/cycles.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include <algorithm>
#include <array>
#include <deque>
#include <ranges>
#include <utility>

namespace lockbroker::insight {
namespace {

// Finds the callers that can never go on. All are first taken to be stuck. One that could enter
// beside the stuck holders of its lock is not, and so will release what it holds, which may free
// others. Each of those that remain waits for another of them, and following that leads to a cycle.
class Graph {
 public:
  void add(const Report& report, const Blocked& blocked) {
    Caller& caller = callers_.emplace_back(Caller{&report, &blocked, blocked.waits.size()});
    for (const Share& hold : blocked.holds) {
      Lock& lock = locks_[hold.lock];
      lock.holders.push_back(&caller);
      lock.count(hold, 1);
    }
    for (const Wait& wait : blocked.waits) {
      Lock& lock = locks_[wait.share.lock];
      lock.waiters.emplace_back(&caller, &wait);
      note_change(lock);
    }
    if (blocked.waits.empty()) free(caller);
  }

  // Calls `found` with the steps of one cycle after another, for as long as it returns true.
  template <class Found>
  void take_cycles(const Found& found) {
    settle();
    for (Caller& start : callers_) {
      while (start.is_stuck) {
        const Path cycle = cycle_from(start);
        if (!found(cycle)) return;
        for (const auto& [caller, wait] : cycle) free(*caller);
        settle();
      }
    }
  }

  struct Caller {
    const Report* report;
    const Blocked* blocked;
    size_t stuck_waits;
    bool is_stuck = true;
  };
  using Path = std::vector<std::pair<Caller*, const Wait*>>;

 private:
  struct Lock {
    std::vector<Caller*> holders;
    Path waiters;  // that it is still thought to keep out
    // What the stuck holders have of it.
    std::array<int64_t, kModeNames.size()> holds{};
    int64_t permits = 0;
    bool has_changed = false;

    void count(const Share& hold, int64_t sign) {
      holds[static_cast<size_t>(hold.mode)] += sign;
      permits += sign * hold.permits;
    }

    [[nodiscard]] bool keeps_out(const Wait& wait) const {
      const auto [exclusive, shared, semaphore] = holds;
      switch (wait.share.mode) {
        case Mode::kShared:
          return exclusive + semaphore > 0 || (shared > 0 && wait.waited > kBehindWriter);
        case Mode::kSemaphore:
          return exclusive + shared > 0 ||
                 (semaphore > 0 && permits + wait.share.permits > wait.capacity);
        case Mode::kExclusive:
          break;
      }
      return exclusive + shared + semaphore > 0;
    }
  };

  void note_change(Lock& lock) {
    if (!std::exchange(lock.has_changed, true)) changed_.push_back(&lock);
  }

  void free(Caller& caller) {
    if (!std::exchange(caller.is_stuck, false)) return;
    for (const Share& hold : caller.blocked->holds) {
      Lock& lock = locks_.at(hold.lock);
      lock.count(hold, -1);
      note_change(lock);
    }
  }

  void settle() {
    for (; !changed_.empty(); changed_.pop_front()) {
      Lock& lock = *changed_.front();
      lock.has_changed = false;
      std::erase_if(lock.waiters, [&](const auto& waiter) {
        if (lock.keeps_out(*waiter.second)) return false;
        if (--waiter.first->stuck_waits == 0) free(*waiter.first);
        return true;
      });
    }
  }

  Path cycle_from(Caller& start) {
    Path path;
    absl::flat_hash_map<Caller*, size_t> places;
    Caller* caller = &start;
    while (places.emplace(caller, path.size()).second) {
      const Wait& wait = *std::ranges::find_if(caller->blocked->waits, [&](const Wait& each) {
        return locks_.at(each.share.lock).keeps_out(each);
      });
      path.emplace_back(caller, &wait);
      std::vector<Caller*>& holders = locks_.at(wait.share.lock).holders;
      while (!holders.back()->is_stuck) holders.pop_back();
      // Where it waits for itself among others, the cycle through another tells more.
      const auto other = std::ranges::find_if(
          holders | std::views::reverse,
          [&](const Caller* holder) { return holder->is_stuck && holder != caller; });
      if (other != holders.rend()) caller = *other;
    }
    path.erase(path.begin(), path.begin() + static_cast<ptrdiff_t>(places[caller]));
    // The same cycle always begins with the same caller.
    std::ranges::rotate(path, std::ranges::min_element(path, {}, [](const auto& step) {
                          return std::pair(step.first->report, step.second->serial);
                        }));
    return path;
  }

  std::deque<Caller> callers_;
  absl::node_hash_map<uint64_t, Lock> locks_;
  std::deque<Lock*> changed_;
};

// A producer takes a permit for each job, and hands it to the worker that will release it.
bool may_hand_on_permits(const Blocked& blocked) {
  const Share& wanted = blocked.waits.front().share;
  return wanted.mode == Mode::kSemaphore &&
         std::ranges::find(blocked.holds, wanted.lock, &Share::lock) != blocked.holds.end();
}

bool is_surely_blocked(const Blocked& blocked) {
  return blocked.is_task && !blocked.waits.empty() && !may_hand_on_permits(blocked);
}

}  // namespace

std::vector<Cycle> find_cycles(std::span<const Report> reports) {
  std::vector<Cycle> cycles;
  absl::flat_hash_set<const Blocked*> shown;
  for (const bool with_processes : {false, true}) {
    Graph graph;
    for (const Report& report : reports) {
      for (const Blocked& blocked : report.blocked) {
        if ((with_processes || is_surely_blocked(blocked)) && !shown.contains(&blocked)) {
          graph.add(report, blocked);
        }
      }
    }
    graph.take_cycles([&](const Graph::Path& path) {
      if (cycles.size() == kMostCycles) return false;
      Cycle& cycle = cycles.emplace_back(Cycle{.only_possible = with_processes});
      for (const auto& [caller, wait] : path) {
        shown.insert(caller->blocked);
        cycle.steps.push_back({caller->report->instance, wait->serial, caller->report->broker,
                               caller->blocked->owner, wait->key, wait->waited});
      }
      return true;
    });
  }
  return cycles;
}

}  // namespace lockbroker::insight
